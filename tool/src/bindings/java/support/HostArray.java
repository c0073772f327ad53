import java.lang.foreign.MemorySegment;
import java.util.Objects;

/**
 * A row-major array outside the Java heap, of any length, which calls use in place. Any thread may use it. After
 * {@link #close}, using it or one of its mirrors throws {@link IllegalStateException}.
 *
 * @param <A> the array's own class
 */
public abstract non-sealed class HostArray<A extends HostArray<A>> implements Operand<A>, AutoCloseable {
    final ElementType<A> type;
    final MemorySegment memory;
    final long[] shape;
    final long length;
    private final HostStorage storage;

    HostArray(ElementType<A> type, HostStorage storage) {
        this.type = type;
        this.storage = storage;
        memory = storage.memory();
        shape = storage.shape();
        length = type.length(shape);
    }

    /** {@return the size of each dimension} */
    public final long[] shape() {
        return shape.clone();
    }

    /** {@return the number of elements} */
    public final long length() {
        return length;
    }

    /** {@return the row-major position of the element with these indices, one for each dimension} */
    public final long position(long... indices) {
        requireRank(indices.length);
        long position = 0;
        for (int axis = 0; axis < shape.length; axis++) {
            position = position * shape[axis] + Objects.checkIndex(indices[axis], shape[axis]);
        }
        return position;
    }

    /** {@return the array's own memory} */
    public final MemorySegment asSegment() {
        if (!memory.scope().isAlive()) {
            throw new IllegalStateException("the array is closed");
        }
        return memory;
    }

    /**
     * Frees the memory now, rather than after a garbage collection. It does nothing to a view, whose memory has another
     * owner, or to an array that is closed.
     *
     * @throws IllegalStateException if a call on another thread is using the array
     */
    @Override
    public final void close() {
        storage.close();
    }

    @Override
    public final String toString() {
        return type.describe(shape);
    }

    final long positionInMatrix(long row, long column) {
        requireRank(2);
        return Objects.checkIndex(row, shape[0]) * shape[1] + Objects.checkIndex(column, shape[1]);
    }

    private void requireRank(int indices) {
        if (indices != shape.length) {
            throw new IllegalArgumentException(this + " takes " + shape.length + " indices, not " + indices);
        }
    }
}
