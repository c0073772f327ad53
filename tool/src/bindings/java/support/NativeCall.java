import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.ref.Reference;

/** One call of an entry point: generated code adds the arguments, makes it, and takes each result in order. */
@SuppressWarnings("restricted")
final class NativeCall implements AutoCloseable {
    final NativeArguments arguments;
    private final Plan plan;
    private final int entry;
    private final Arena arena;
    /** The results' words, one for a submitted call's handle, and the arguments' words. */
    private final MemorySegment words;
    private final int resultWords;
    private int nextWord;
    /** The words that hold the addresses of results in host memory. */
    private int[] addressWords = {};

    NativeCall(Plan plan, int entry, int argumentWords, int resultWords) {
        plan.requireOpen();
        this.plan = plan;
        this.entry = entry;
        this.resultWords = resultWords;
        arena = Arena.ofConfined();
        words = arena.allocate(JAVA_LONG, resultWords + 1L + argumentWords);
        arguments = new NativeArguments(arena, words.asSlice(Long.BYTES * (resultWords + 1L)));
    }

    void run(int... addressWords) {
        invoke(NativeLibrary.PLAN_CALL, 0, words.address());
        this.addressWords = addressWords;
        arguments.copyBack();
    }

    void runKeeping() {
        invoke(NativeLibrary.PLAN_CALL, 1, words.address());
        arguments.copyBack();
    }

    void submit() {
        invoke(NativeLibrary.PLAN_SUBMIT, words.address(), addressOf(resultWords));
    }

    void warmUp() {
        invoke(NativeLibrary.PLAN_WARM_UP, 0, 0);
    }

    String keepFastest(String candidates) {
        invoke(NativeLibrary.PLAN_KEEP_FASTEST, candidates == null ? 0 : Plan.deviceText(arena, candidates), 0);
        return plan.device();
    }

    long word() {
        return words.getAtIndex(JAVA_LONG, nextWord++);
    }

    <T> T plain(ElementType<?> type, int rank, Class<T> wanted) {
        var start = MemorySegment.ofAddress(word());
        long[] shape = shape(rank);
        return PlainArray.copyOf(type, start.reinterpret(type.bytes(shape)), shape, wanted);
    }

    <A extends HostArray<A>> A offHeap(ElementType<A> type, int rank) {
        long address = word();
        // The array frees it from here on.
        words.setAtIndex(JAVA_LONG, nextWord - 1, 0);
        long[] shape = shape(rank);
        return type.newArray.apply(HostStorage.owning(address, type.bytes(shape), shape, NativeLibrary.FREE));
    }

    <M extends Mirror<?>> M struct(M target) {
        MemorySegment memory = target.asSegment();
        memory.copyFrom(MemorySegment.ofAddress(word()).reinterpret(memory.byteSize()));
        return target;
    }

    <A extends HostArray<A>> DeviceArray<A> onDevice(ElementType<A> type) {
        return new DeviceArray<>(plan, type, word(), null);
    }

    <R> Call<R> submitted(R results) {
        return new Call<>(plan, words.getAtIndex(JAVA_LONG, resultWords), results);
    }

    @Override
    public void close() {
        for (int word : addressWords) {
            long address = words.getAtIndex(JAVA_LONG, word);
            if (address != 0) {
                Downcalls.call(NativeLibrary.FREE, address);
            }
        }
        arena.close();
        Reference.reachabilityFence(arguments);
        Reference.reachabilityFence(plan);
    }

    private void invoke(MemorySegment function, long fourth, long fifth) {
        long first = addressOf(resultWords + 1);
        try {
            plan.check(Downcalls.callHolding(arguments.held, function, plan.handle, entry, first, fourth, fifth));
        } catch (IllegalArgumentException refusal) {
            arguments.requireOpen();
            throw refusal;
        }
    }

    private long addressOf(long word) {
        return words.address() + Long.BYTES * word;
    }

    private long[] shape(int rank) {
        long[] shape = new long[rank];
        for (int axis = 0; axis < rank; axis++) {
            shape[axis] = word();
        }
        return shape;
    }
}
