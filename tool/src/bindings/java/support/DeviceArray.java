import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/**
 * An array that stays on its plan's device between calls. Reading or writing it waits for the calls submitted before,
 * and throws the error of one that failed to write it.
 *
 * @param <A> the off-heap array of its element type
 */
public final class DeviceArray<A extends HostArray<A>> implements Operand<A>, AutoCloseable {
    final ElementType<A> type;
    private final Plan plan;
    private final long handle;
    private final Cleaner.Cleanable release;
    /** Null for a result until it is first needed, since the call may not have run. */
    private volatile long[] knownShape;
    private volatile boolean isClosed;

    DeviceArray(Plan plan, ElementType<A> type, long handle, long[] shape) {
        this.plan = plan;
        this.type = type;
        this.handle = handle;
        knownShape = shape;
        release = NativeLibrary.releaseWith(this, handle);
    }

    /** {@return the size of each dimension} */
    public long[] shape() {
        requireOpen(null);
        if (knownShape == null) {
            try (var arena = Arena.ofConfined()) {
                var rank = arena.allocate(JAVA_LONG);
                var sizes = arena.allocate(JAVA_LONG, ElementType.MAX_RANK);
                check(Downcalls.call(NativeLibrary.ARRAY_SHAPE, handle, rank.address(), sizes.address(), 0, 0));
                knownShape = Arrays.copyOf(sizes.toArray(JAVA_LONG), (int) rank.get(JAVA_LONG, 0));
            }
        }
        return knownShape.clone();
    }

    /** {@return a new off-heap copy} */
    public A read() {
        var storage = HostStorage.zeros(type, shape());
        try {
            transfer(NativeLibrary.ARRAY_READ, storage.memory());
        } catch (RuntimeException failure) {
            storage.close();
            throw failure;
        }
        return type.newArray.apply(storage);
    }

    /** {@return a new plain copy} Its class, such as {@code float[][].class}, has the array's rank or is flat. */
    public <T> T read(Class<T> wanted) {
        long[] shape = shape();
        try (var arena = Arena.ofConfined()) {
            MemorySegment memory = arena.allocate(type.bytes(shape));
            transfer(NativeLibrary.ARRAY_READ, memory);
            return PlainArray.copyOf(type, memory, shape, wanted);
        }
    }

    /** Copies the elements into an off-heap array of the same shape. */
    public void readInto(A target) {
        transfer(NativeLibrary.ARRAY_READ, memoryOf("target", target, true));
    }

    /** Replaces the elements with those of an off-heap array of the same shape. */
    public void write(A source) {
        transfer(NativeLibrary.ARRAY_WRITE, memoryOf("source", source, false));
    }

    /** Replaces the one struct of an array of rank 0. */
    public void write(Mirror<A> source) {
        type.require("source", Objects.requireNonNull(source, "`source` is null").type$());
        requireShape("source", new long[0]);
        transfer(NativeLibrary.ARRAY_WRITE, HostStorage.usable("source", source.asSegment(), false));
    }

    /** Replaces the elements with those of a plain array, which has the same shape or is flat. */
    public void write(Object source) {
        long[] shape = shape();
        var plain = new PlainArray("source", type, source, shape);
        if (plain.shape.length != 1 || plain.shape[0] != type.length(shape)) {
            requireShape("source", plain.shape);
        }
        try (var arena = Arena.ofConfined()) {
            transfer(NativeLibrary.ARRAY_WRITE, plain.copyInto(arena));
        }
    }

    /** Frees the array once the submitted calls are done with it. Closing it again does nothing. */
    @Override
    public void close() {
        isClosed = true;
        release.clean();
    }

    /** {@return the type, and the shape if that is known without waiting} */
    @Override
    public String toString() {
        long[] shape = knownShape;
        return (shape == null ? type + "[?]" : type.describe(shape)) + " on a plan";
    }

    /** The caller keeps this array reachable while it uses the handle. */
    long handleFor(String name) {
        requireOpen(name);
        return handle;
    }

    /** As {@link Plan#check}, for an array that may have been closed too. */
    private void check(long status) {
        try {
            NativeLibrary.check(status);
        } catch (IllegalArgumentException refusal) {
            requireOpen(null);
            throw refusal;
        }
    }

    void requireOpen(String name) {
        if (isClosed || plan.isClosed) {
            String subject = name == null ? "the array" : "`" + name + "`";
            throw new IllegalStateException(subject + (isClosed ? " is closed" : " belongs to a closed plan"));
        }
    }

    private MemorySegment memoryOf(String name, HostArray<A> array, boolean isWritten) {
        type.require(name, Objects.requireNonNull(array, "`" + name + "` is null").type);
        requireShape(name, array.shape);
        return HostStorage.usable(name, array.memory, isWritten);
    }

    private void requireShape(String name, long[] given) {
        if (!Arrays.equals(given, shape())) {
            throw new IllegalArgumentException(
                    "`" + name + "` is " + type.describe(given) + ", but this array is " + type.describe(shape()));
        }
    }

    private void transfer(MemorySegment function, MemorySegment memory) {
        check(Downcalls.callHolding(List.of(memory), function, handle, memory.address(), memory.byteSize(), 0, 0));
        Reference.reachabilityFence(this);
    }
}
