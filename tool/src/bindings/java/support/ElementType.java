import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.function.Function;

/**
 * A Het scalar type or struct. Each class of off-heap arrays has its own as {@code TYPE}.
 *
 * @param <A> that class
 */
public final class ElementType<A extends HostArray<A>> {
    static final int MAX_RANK = 8;

    private final String name;
    private final long bytes;
    /** How the runtime is told of it. */
    final String json;
    /** Null for a struct. */
    final ValueLayout layout;
    final Function<HostStorage, A> newArray;

    ElementType(String name, long bytes, String json, ValueLayout layout, Function<HostStorage, A> newArray) {
        this.name = name;
        this.bytes = bytes;
        this.json = json;
        this.layout = layout;
        this.newArray = newArray;
    }

    /** {@return the type's name in Het} */
    @Override
    public String toString() {
        return name;
    }

    String describe(long[] shape) {
        return shape.length == 0 ? name : name + Arrays.toString(shape);
    }

    /** Refuses a shape that no array can have. */
    long length(long[] shape) {
        if (shape.length > MAX_RANK) {
            throw new IllegalArgumentException(describe(shape) + " has more than " + MAX_RANK + " dimensions");
        }
        long length = 1;
        for (long size : shape) {
            if (size < 0) {
                throw new IllegalArgumentException(describe(shape) + " has a negative size");
            }
            length = size == 0 ? 0 : length;
        }
        for (long size : shape) {
            if (length > 0 && size > Long.MAX_VALUE / Math.max(bytes, 1) / length) {
                throw new IllegalArgumentException(describe(shape) + " is too large for any memory");
            }
            length *= size;
        }
        return length;
    }

    long bytes(long[] shape) {
        return length(shape) * bytes;
    }

    /** Unchecked casts get past the compiler, and the wrong element size would reach beyond the memory. */
    void require(String name, ElementType<?> given) {
        if (given != this) {
            throw new IllegalArgumentException("`" + name + "` must hold " + this + ", but holds " + given);
        }
    }
}
