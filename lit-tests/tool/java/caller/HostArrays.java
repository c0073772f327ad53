import het.shapes.*;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.ref.WeakReference;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;

/** Calls on the default plan. */
final class HostArrays {
    private HostArrays() {}

    static void check(Path scratch) throws IOException {
        plain();
        offHeap();
        structs();
        mapped(scratch.resolve("points"));
        beyondIntIndices();
        dropped();
    }

    /** They take next to nothing of the heap, so only their own size can bring the collector. */
    private static void dropped() {
        var first = new WeakReference<>(U8Array.allocate(1).asSegment().scope());
        for (int array = 0; array < 32; array++) {
            U8Array.allocate(Runtime.getRuntime().maxMemory() / 8);
        }
        Check.equal(first.get(), null);
    }

    private static void plain() {
        var transposed = Shapes.transpose(new short[][] {{1, 2, 3}, {4, 5, -6}});
        Check.equal(transposed.return0(), new short[][] {{1, 4}, {2, 5}, {3, -6}});
        Check.equal(transposed.return1(), 6L);
        Check.equal(Shapes.negate(new boolean[] {true, false}), new boolean[] {false, true});
        Check.equal(Shapes.addRows(new float[0][], new float[3]), new float[0][]);
        Check.equal(Shapes.close(2), new byte[2][0]);

        var degrees = Shapes.degrees(new long[] {0, 2, 3}, new int[3]);
        Check.equal(new Object[] {degrees.ofVertex(), degrees.class_()}, new Object[] {new long[] {2, 1}, 3L});

        int[][] a = {{1}, {2}}, b = {{3}, {4}};
        Shapes.exchange(a, b);
        Check.equal(new int[][][] {a, b}, new int[][][] {{{3}, {4}}, {{1}, {2}}});

        Check.equal(Shapes.scalars((byte) -3, (short) 0, -2, Float.floatToFloat16(3), 0.1, false),
                new Shapes.ScalarsResults(-3, (short) -1, Integer.MAX_VALUE, Float.floatToFloat16(1.5f), -0.1, true));
    }

    private static void offHeap() {
        try (var a = I16Array.of(new short[] {1, 2, 3, 4, 5, 6}, 2, 3); var transposed = Shapes.transpose(a)) {
            I16Array t = transposed.return0();
            Check.equal(t.shape(), new long[] {3, 2});
            Check.equal(t.get(2, 0), (short) 3);
            Check.equal(t.get(t.position(1, 1)), (short) 5);
            Check.equal(t.toArray(), new short[] {1, 4, 2, 5, 3, 6});
            Check.equal(t.toArray(short[][].class), new short[][] {{1, 4}, {2, 5}, {3, 6}});
        }
        try (var arena = Arena.ofConfined()) {
            var misaligned = F32Array.view(arena.allocate(4 * 100 + 1, 8).asSlice(1), 100);
            misaligned.set(99, 1.5f);
            Shapes.scale(misaligned, 2);
            Check.equal(misaligned.get(99), 3f);
            Check.equal(Shapes.pick(F32Array.view(misaligned.asSegment().asReadOnly(), 100), 99), 3f);
        }
    }

    private static void structs() {
        var segment = new Segment().open(true).grid(1, 2, (short) -7).ends(1, new Point().tag((byte) 200).at(0, 0.5));
        segment.ends(1).at(1, 4);
        int[] calls = {41};
        Point end = Shapes.lastEnd(segment, calls);
        Check.equal(new double[] {end.tag() & 0xff, end.at(0), end.at(1), calls[0]}, new double[] {200, -6.5, 4, 42});
        Check.equal(segment.asSegment().byteSize(), 64L);

        try (var points = PointArray.allocate(100)) {
            Point last = points.get(99).tag((byte) 3);
            points.set(0, end);
            Shapes.shift(points, 2);
            Check.equal(new double[] {last.at(1), points.get(0).at(1)}, new double[] {6, 404});
        }
        // A mirror keeps the memory of an array that nothing else refers to.
        Point orphan = PointArray.allocate(1 << 20).get(5).at(0, 8);
        System.gc();
        Check.equal(orphan.at(0), 8.0);
    }

    private static void mapped(Path path) throws IOException {
        var bytes = new byte[3 * 24];
        bytes[0] = 1;
        bytes[48] = 20;
        PointArray points;
        try (var file = FileChannel.open(Files.write(path, bytes)); var arena = Arena.ofShared()) {
            points = PointArray.view(file.map(FileChannel.MapMode.READ_ONLY, 0, bytes.length, arena), 3);
            int tags = 0;
            for (Point point : points) {
                tags += point.tag();
            }
            Check.equal(tags, 21);
            Check.thrown(IllegalArgumentException.class, () -> Shapes.shift(points, 1));
            Check.thrown(RuntimeException.class, () -> points.get(0).tag((byte) 2));
        }
        Check.thrown(IllegalStateException.class, () -> points.get(0).tag());
    }

    private static void beyondIntIndices() {
        long length = (1L << 31) + 9;
        try (var plan = new Plan("cpu"); var huge = U8Array.allocate(length)) {
            huge.set(0, (byte) 1);
            huge.set(1L << 31, (byte) 20);
            huge.set(length - 1, (byte) 200);
            Check.equal(plan.call().total(huge), 221L);
            Check.refused(IllegalArgumentException.class, huge::toArray);
        }
    }
}
