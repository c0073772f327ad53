import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.reflect.Array;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/** A rectangular Java array of primitives, nested to any depth, as its shape and its innermost rows. */
final class PlainArray {
    /** The size of an axis that lies within an empty one. */
    private static final long OPEN = -1;
    private static final long MAX_LENGTH = Integer.MAX_VALUE - 8;

    final long[] shape;
    final List<Object> rows = new ArrayList<>();
    private final String name;
    private final ElementType<?> type;

    /** Open sizes come from {@code expected}, as far as it goes, or else are 0. */
    PlainArray(String name, ElementType<?> type, Object array, long... expected) {
        this.name = name;
        this.type = type;
        shape = new long[rank(name, type, Objects.requireNonNull(array, "`" + name + "` is null").getClass())];
        Arrays.fill(shape, OPEN);
        gather(array, 0);
        for (int axis = 0; axis < shape.length; axis++) {
            if (shape[axis] == OPEN) {
                shape[axis] = axis < expected.length ? Math.max(expected[axis], 0) : 0;
            }
        }
    }

    /** Negative if the array does not show it. */
    static long size(Object array, int axis) {
        if (array == null) {
            return OPEN;
        }
        int length = Array.getLength(array);
        return axis == 0 ? length : length == 0 ? OPEN : size(Array.get(array, 0), axis - 1);
    }

    static long firstKnown(long... sizes) {
        for (long size : sizes) {
            if (size >= 0) {
                return size;
            }
        }
        return 0;
    }

    /** A new array of class {@code wanted}, which is flat or has the shape's rank. */
    static <T> T copyOf(ElementType<?> type, MemorySegment memory, long[] shape, Class<T> wanted) {
        int rank = rank("wanted", type, wanted);
        if (rank != 1 && rank != shape.length) {
            throw new IllegalArgumentException(type.describe(shape) + " does not fit a " + wanted.getSimpleName());
        }
        long[] sizes = rank == 1 ? new long[] {type.length(shape)} : shape;
        int[] lengths = new int[rank];
        for (int axis = 0; axis < rank; axis++) {
            if (sizes[axis] > MAX_LENGTH) {
                throw new IllegalArgumentException(type.describe(shape) + " is too large for a "
                        + wanted.getSimpleName() + ": use an off-heap array, or keep the result on the device");
            }
            lengths[axis] = (int) sizes[axis];
        }
        Object array = Array.newInstance(type.layout.carrier(), lengths);
        new PlainArray("wanted", type, array).copyFrom(memory);
        return wanted.cast(array);
    }

    /** An off-heap copy, in {@code shape} if that has any sizes. */
    static <A extends HostArray<A>> A toHost(ElementType<A> type, Object values, long... shape) {
        var plain = new PlainArray("values", type, values);
        if (shape.length > 0 && type.length(shape) != type.length(plain.shape)) {
            throw new IllegalArgumentException("`values` has " + type.length(plain.shape) + " elements, but "
                    + type.describe(shape) + " has " + type.length(shape));
        }
        var storage = HostStorage.zeros(type, shape.length > 0 ? shape : plain.shape);
        plain.copyTo(storage.memory());
        return type.newArray.apply(storage);
    }

    MemorySegment copyInto(Arena arena) {
        MemorySegment memory = arena.allocate(type.bytes(shape), 64);
        copyTo(memory);
        return memory;
    }

    void copyFrom(MemorySegment memory) {
        int length = (int) shape[shape.length - 1];
        long offset = 0;
        for (Object row : rows) {
            if (row instanceof boolean[] flags) {
                for (int at = 0; at < length; at++) {
                    flags[at] = memory.get(ValueLayout.JAVA_BOOLEAN, offset + at);
                }
            } else {
                MemorySegment.copy(memory, type.layout, offset, row, 0, length);
            }
            offset += length * type.layout.byteSize();
        }
    }

    private void copyTo(MemorySegment memory) {
        int length = (int) shape[shape.length - 1];
        long offset = 0;
        for (Object row : rows) {
            if (row instanceof boolean[] flags) {
                for (int at = 0; at < length; at++) {
                    memory.set(ValueLayout.JAVA_BOOLEAN, offset + at, flags[at]);
                }
            } else {
                MemorySegment.copy(row, 0, memory, type.layout, offset, length);
            }
            offset += length * type.layout.byteSize();
        }
    }

    private void gather(Object array, int axis) {
        if (array == null) {
            throw new NullPointerException("`" + name + "` has a null row");
        }
        int length = Array.getLength(array);
        if (shape[axis] != OPEN && shape[axis] != length) {
            throw new IllegalArgumentException(
                    "`" + name + "` is ragged: it has rows of " + shape[axis] + " and of " + length + " elements");
        }
        shape[axis] = length;
        if (array instanceof Object[] parts) {
            for (Object part : parts) {
                gather(part, axis + 1);
            }
        } else if (length > 0) {
            rows.add(array);
        }
    }

    private static int rank(String name, ElementType<?> type, Class<?> given) {
        int rank = 0;
        Class<?> element = given;
        for (; element.isArray(); element = element.componentType()) {
            rank++;
        }
        if (rank == 0 || type.layout == null || element != type.layout.carrier()) {
            throw new IllegalArgumentException(
                    "`" + name + "` is a " + given.getSimpleName() + ", which is no plain array of " + type);
        }
        return rank;
    }
}
