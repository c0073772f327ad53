import het.shapes.*;
import java.util.Set;
import java.util.regex.Pattern;

final class Plans {
    private Plans() {}

    static void check(String device) {
        try (var plan = new Plan(device)) {
            Check.equal(plan.device().startsWith(device), true);
            residence(plan, device.equals("cpu"));
            submission(plan);
            var points = PointArray.allocate(3);
            points.get(2).tag((byte) 2);
            var resident = plan.upload(points);
            plan.submit().shift(resident, 1.5);
            resident.readInto(points);
            Check.equal(points.get(2).at(1), 3.0);
            Check.equal(resident.toString(), "Point[3] on a plan");
            Check.thrown(IllegalArgumentException.class, () -> resident.write(new Point()));
            var segment = plan.upload(new Segment());
            segment.write(new Segment().grid(1, 2, (short) 9));
            var end = plan.onDevice().lastEnd(segment, U32Array.allocate());
            Check.equal(end.read().get(0).at(0), 9.0);
        }
    }

    static void checkMoves() {
        try (var plan = new Plan("opencl", 1 << 20)) {
            var large = F32Array.allocate(1 << 20);
            large.set(large.length() - 1, 2);
            plan.call().scale(large, 3);
            Check.equal(large.get(large.length() - 1), 6f);
            long peak = count(plan.takeProfile(), "peak_device_bytes");
            Check.equal(0 < peak && peak <= 1 << 20, true);

            var x = plan.upload(F32Array.TYPE, new float[] {1, 2});
            plan.submit().scale(x, 2);
            plan.moveTo("vulkan,cpu");
            plan.limitMemory(0);
            Check.thrown(DeviceException.class, () -> plan.moveTo("opencl:99"));
            plan.call().scale(x, 3);
            String fastest = plan.keepFastest("cpu", "opencl").scale(x, 100);
            Check.equal(Set.of("cpu", "opencl").contains(fastest.split(":")[0]), true);
            Check.equal(x.read(float[].class), new float[] {6, 12});
        }
    }

    /** An array goes up once, and a result comes down only when it is read. */
    private static void residence(Plan plan, boolean isHost) {
        int length = 100_000;
        var ones = new float[1][length];
        java.util.Arrays.fill(ones[0], 1);
        plan.warmUp().addRows(ones, ones[0]);
        plan.takeProfile();
        plan.timeKernels(true);
        var row = plan.upload(F32Array.TYPE, ones[0]);
        var sum = plan.zeros(F32Array.TYPE, 1, length);
        for (int round = 0; round < 5; round++) {
            try (var earlier = sum) {
                sum = plan.onDevice().addRows(earlier, row);
            }
        }
        String profile = plan.takeProfile();
        plan.timeKernels(false);
        Check.equal(count(profile, "kernel_launches") >= 5, true);
        Check.equal(count(profile, "bytes_to_host") < length, true);
        Check.equal(count(profile, "bytes_to_device") < 4 * length * (isHost ? 1 : 3), true);
        Check.equal(sum.shape(), new long[] {1, length});
        Check.equal(sum.read().get(0, length - 1), 5f);
    }

    private static void submission(Plan plan) {
        var x = plan.zeros(F32Array.TYPE, 2);
        x.write(new float[] {1, 2});
        plan.submit().scale(x, 10);
        var sum = plan.submit().addRows(F32Array.of(new float[][] {{1, 1}, {2, 2}}), x).results();
        var twice = plan.submit().addRows(sum, x);
        Check.equal(twice.await().read(float[][].class), new float[][] {{21, 41}, {22, 42}});
        Check.equal(twice.isDone(), true);
        try (var transposed = plan.submit().transpose(new short[][] {{1, 2}}).results()) {
            Check.equal(transposed.return1().read().get(0), 2L);
        }

        var failing = plan.submit().pick(x, 2);
        Check.thrown(HetException.class, plan::await);
        Check.thrown(HetException.class, failing::await);
        Check.thrown(HetException.class, () -> failing.results().read());
        x.write(F32Array.of(new float[] {3, 4}));
        Check.equal(plan.call().pick(x, 1), 4f);
    }

    private static long count(String profile, String key) {
        var found = Pattern.compile('"' + key + "\": *(\\d+)").matcher(profile).results().findFirst();
        return Long.parseLong(found.orElseThrow().group(1));
    }
}
