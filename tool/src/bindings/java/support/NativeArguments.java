import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;

/** One call's arguments, checked and turned into the words that the runtime takes. */
final class NativeArguments {
    private static final long HOST = 0;
    private static final long ARRAY = 1;

    /** The callers' memory that the words point into. */
    final List<MemorySegment> held = new ArrayList<>();
    /** They are here so that no garbage collection releases them during the call. */
    private final List<DeviceArray<?>> deviceArrays = new ArrayList<>();
    private final List<Runnable> copiesBack = new ArrayList<>();
    /** Each row of a plain {@code mut} argument, with the parameter's name. */
    private IdentityHashMap<Object, String> writtenRows;
    private final Arena arena;
    private final MemorySegment words;
    private int count;

    NativeArguments(Arena arena, MemorySegment words) {
        this.arena = arena;
        this.words = words;
    }

    void word(long bits) {
        words.setAtIndex(JAVA_LONG, count++, bits);
    }

    void operand(String name, ElementType<?> type, Operand<?> operand, boolean isMutable, int rank) {
        if (operand instanceof DeviceArray<?> array) {
            type.require(name, array.type);
            word(ARRAY);
            word(array.handleFor(name));
            deviceArrays.add(array);
        } else if (operand instanceof HostArray<?> array) {
            type.require(name, array.type);
            inPlace(name, array.memory, array.shape, isMutable, rank);
        } else if (operand instanceof Mirror<?> mirror) {
            type.require(name, mirror.type$());
            inPlace(name, mirror.asSegment(), new long[0], isMutable, rank);
        } else {
            throw new NullPointerException("`" + name + "` is null");
        }
    }

    /** {@code expected} has a size for each axis, which counts only where an empty array leaves it open. */
    void plain(String name, ElementType<?> type, Object array, boolean isMutable, long... expected) {
        var plain = new PlainArray(name, type, array, expected);
        boolean isScalar = expected.length == 0;
        if (isScalar && plain.shape[0] != 1) {
            throw new IllegalArgumentException(
                    "`" + name + "` stands for one " + type + ", but has " + plain.shape[0] + " elements");
        }
        MemorySegment memory = plain.copyInto(arena);
        if (isMutable) {
            refuseOverlap(name, plain);
            copiesBack.add(() -> plain.copyFrom(memory));
        }
        host(memory, isScalar ? expected : plain.shape);
    }

    void requireOpen() {
        deviceArrays.forEach(array -> array.requireOpen(null));
    }

    /** Gives plain {@code mut} arguments their final values. */
    void copyBack() {
        copiesBack.forEach(Runnable::run);
    }

    private void inPlace(String name, MemorySegment memory, long[] shape, boolean isMutable, int rank) {
        if (shape.length != rank) {
            throw new IllegalArgumentException("`" + name + "` must have rank " + rank + ", but has " + shape.length);
        }
        held.add(HostStorage.usable(name, memory, isMutable));
        host(memory, shape);
    }

    private void host(MemorySegment memory, long[] shape) {
        word(HOST);
        word(memory.address());
        for (long size : shape) {
            word(size);
        }
    }

    /** The runtime sees only the copies, which never overlap. */
    private void refuseOverlap(String name, PlainArray plain) {
        if (writtenRows == null) {
            writtenRows = new IdentityHashMap<>();
        }
        for (Object row : plain.rows) {
            String earlier = writtenRows.put(row, name);
            if (earlier != null) {
                throw new IllegalArgumentException(earlier.equals(name)
                        ? "`" + name + "` is `mut`, but holds the same row twice"
                        : "`" + earlier + "` and `" + name + "` are both `mut`, but overlap");
            }
        }
    }
}
