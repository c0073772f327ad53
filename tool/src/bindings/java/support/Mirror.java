import java.lang.foreign.MemorySegment;

/**
 * One struct, seen in place: its accessors read and write the memory, with no native call.
 *
 * @param <A> the off-heap array of such structs
 */
public abstract non-sealed class Mirror<A extends HostArray<A>> implements Operand<A> {
    final MemorySegment memory;
    final long offset;

    Mirror(MemorySegment memory, long offset) {
        this.memory = memory;
        this.offset = offset;
    }

    /** {@return the struct's own memory} */
    public final MemorySegment asSegment() {
        return memory.asSlice(offset, type$().bytes(new long[0]));
    }

    /** No field's accessor has a dollar sign in its name. */
    abstract ElementType<A> type$();
}
