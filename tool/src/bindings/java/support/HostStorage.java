import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.ref.Cleaner;
import java.util.Objects;

/** The memory and the shape of an off-heap array. A view has neither {@code arena} nor {@code freeing}. */
@SuppressWarnings("restricted")
record HostStorage(MemorySegment memory, long[] shape, Arena arena, Cleaner.Cleanable freeing) {
    private static final MemorySegment CALLOC = Downcalls.libc("calloc");
    private static final MemorySegment FREE = Downcalls.libc("free");

    /** An arena would write every zero, where {@code calloc} leaves untouched pages to the kernel. */
    static HostStorage zeros(ElementType<?> type, long[] sizes) {
        long[] shape = sizes.clone();
        long bytes = type.bytes(shape);
        long address = Downcalls.call(CALLOC, Math.max(bytes, 1), 1);
        if (address == 0) {
            throw new OutOfMemoryError("cannot allocate " + bytes + " bytes for " + type.describe(shape));
        }
        return owning(address, bytes, shape, FREE);
    }

    /** Every slice and mirror refers to the scope, so the memory outlives the last of them. */
    static HostStorage owning(long address, long bytes, long[] shape, MemorySegment free) {
        Arena arena = Arena.ofShared();
        MemorySegment memory = MemorySegment.ofAddress(address).reinterpret(bytes, arena, null);
        Runnable freeing = () -> {
            Downcalls.call(free, address);
            Unfreed.remove(bytes);
        };
        if (Unfreed.add(bytes)) {
            System.gc();
        }
        return new HostStorage(memory, shape, arena, NativeLibrary.CLEANER.register(memory.scope(), freeing));
    }

    static HostStorage view(ElementType<?> type, MemorySegment memory, long[] sizes) {
        long[] shape = sizes.clone();
        if (!Objects.requireNonNull(memory, "`memory` is null").isNative()) {
            throw new IllegalArgumentException("`memory` is on the Java heap: pass the plain array instead");
        }
        if (memory.byteSize() != type.bytes(shape)) {
            throw new IllegalArgumentException("`memory` has " + memory.byteSize() + " bytes, but "
                    + type.describe(shape) + " takes " + type.bytes(shape));
        }
        // A mapped segment has another class, and accessors that meet two classes are far slower. JDK 22 forgets here
        // that a segment is read-only.
        MemorySegment same = memory.reinterpret(memory.byteSize());
        return new HostStorage(memory.isReadOnly() ? same.asReadOnly() : same, shape, null, null);
    }

    /** Refuses memory that native code may not use now. */
    static MemorySegment usable(String name, MemorySegment memory, boolean isWritten) {
        if (!memory.scope().isAlive()) {
            throw new IllegalStateException("`" + name + "` is closed");
        }
        if (!memory.isAccessibleBy(Thread.currentThread())) {
            throw new WrongThreadException("`" + name + "` is confined to another thread");
        }
        if (isWritten && memory.isReadOnly()) {
            throw new IllegalArgumentException("`" + name + "` is read-only, but would be written");
        }
        return memory;
    }

    synchronized void close() {
        if (arena != null && arena.scope().isAlive()) {
            try {
                arena.close();
            } catch (IllegalStateException inUse) {
                throw new IllegalStateException("cannot close an array while another thread uses it", inUse);
            }
            freeing.clean();
        }
    }

    /** The collector sees only an array's small object, so without a prompt dropped arrays would fill the machine. */
    private static final class Unfreed {
        /** As much as the JDK allows direct buffers. */
        private static final long LEAST_GROWTH = Runtime.getRuntime().maxMemory();
        private static long bytes;
        /** The least that it has been since the last prompt. */
        private static long least;

        /** Gives whether a collection is due. */
        static synchronized boolean add(long more) {
            bytes += more;
            boolean isDue = bytes - least > Math.max(least, LEAST_GROWTH);
            least = isDue ? bytes : least;
            return isDue;
        }

        static synchronized void remove(long fewer) {
            bytes -= fewer;
            least = Math.min(least, bytes);
        }
    }
}
