import het.shapes.*;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.concurrent.CompletableFuture;

final class BadInput {
    private BadInput() {}

    static void check() {
        arguments();
        arrays();
        afterClose();
        Check.refused(HetException.class, () -> Shapes.pick(new float[2], 2));
        Check.thrown(IllegalArgumentException.class, () -> new Plan("abacus"));
        Check.thrown(DeviceException.class, () -> new Plan("opencl:99"));
        illegal(() -> new Plan("cpu\0cuda"));
        illegal(() -> new Plan("cpu", -1));
    }

    @SuppressWarnings("unchecked")
    private static void arguments() {
        illegal(() -> Shapes.addRows(new float[2][3], new float[4]));
        illegal(() -> Shapes.addRows(new float[][] {{1}, {2, 3}}, new float[1]));
        Check.refused(NullPointerException.class, () -> Shapes.addRows(new float[2][], new float[1]));
        Check.refused(NullPointerException.class, () -> Shapes.addRows(new float[1][1], null));
        illegal(() -> Shapes.lastEnd(new Segment(), new int[0]));
        illegal(() -> Shapes.scale(F32Array.allocate(2, 2), 1));
        illegal(() -> Shapes.shift(new Point(), 1));
        illegal(() -> Shapes.scale((Operand<F32Array>) (Operand<?>) U8Array.allocate(2), 1));
        illegal(() -> Shapes.scale(F32Array.view(F32Array.allocate(2).asSegment().asReadOnly(), 2), 1));
        illegal(() -> Shapes.close(1L << 31));

        int[] row = {1};
        illegal(() -> Shapes.exchange(new int[][] {row}, new int[][] {row}));
        illegal(() -> Shapes.exchange(new int[][] {row, row}, new int[2][1]));
        MemorySegment both = I32Array.allocate(3).asSegment();
        illegal(() -> Shapes.exchange(I32Array.view(both.asSlice(0, 8), 1, 2), I32Array.view(both.asSlice(4), 1, 2)));

        try (var arena = Arena.ofConfined()) {
            var confined = F32Array.view(arena.allocate(4), 1);
            CompletableFuture.runAsync(() -> Check.refused(WrongThreadException.class, () -> Shapes.scale(confined, 1)))
                    .join();
        }
        try (var plan = new Plan("cpu")) {
            var x = plan.zeros(F32Array.TYPE, 2, 3);
            illegal(() -> plan.call().scale(x, 1));
            illegal(() -> Shapes.addRows(x, F32Array.allocate(3)));
            illegal(() -> x.write(new float[3][2]));
            illegal(() -> x.write(new double[6]));
            illegal(() -> x.readInto(F32Array.allocate(5)));
        }
    }

    private static void arrays() {
        illegal(() -> F32Array.allocate(2, -1));
        illegal(() -> F32Array.allocate(1L << 31, 1L << 31));
        illegal(() -> F32Array.allocate(new long[9]));
        illegal(() -> F32Array.of(new float[5], 2, 3));
        illegal(() -> F32Array.view(MemorySegment.ofArray(new float[2]), 2));
        illegal(() -> F32Array.view(Arena.ofAuto().allocate(7), 2));
        Check.refused(OutOfMemoryError.class, () -> F32Array.allocate(1L << 60));
        Check.thrown(IndexOutOfBoundsException.class, () -> F32Array.allocate(2, 3).get(0, 3));
        Check.thrown(IndexOutOfBoundsException.class, () -> PointArray.allocate(2).get(2));
        Check.thrown(IndexOutOfBoundsException.class, () -> PointArray.allocate(2).get(0).at(2));
    }

    private static void afterClose() {
        var points = PointArray.allocate(2);
        Point point = points.get(1);
        points.close();
        points.close();
        Check.thrown(IllegalStateException.class, point::tag);
        Check.refused(IllegalStateException.class, () -> Shapes.shift(points, 1));

        var plan = new Plan("cpu");
        DeviceArray<F32Array> closed = plan.zeros(F32Array.TYPE, 2), left = plan.zeros(F32Array.TYPE, 2);
        closed.close();
        closed.close();
        Check.refused(IllegalStateException.class, () -> plan.submit().scale(closed, 1));
        Check.thrown(IllegalStateException.class, () -> plan.upload(points));
        Call<Void> call = plan.submit().scale(left, 1);
        HostCalls calls = plan.call();
        plan.close();
        plan.close();
        Check.refused(IllegalStateException.class, () -> calls.pick(new float[1], 0));
        Check.refused(IllegalStateException.class, left::read);
        Check.thrown(IllegalStateException.class, call::await);
        Check.thrown(IllegalStateException.class, plan::device);
        left.close();

        Plan.defaultPlan().close();
        Check.equal(Shapes.pick(new float[] {5}, 0), 5f);
    }

    private static void illegal(Runnable misuse) {
        Check.refused(IllegalArgumentException.class, misuse);
    }
}
