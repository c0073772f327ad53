import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.List;
import java.util.Objects;

/**
 * A device, the arrays that stay on it, and the calls that run there in order. Any thread may use a plan. After
 * {@link #close}, using it or one of its arrays throws {@link IllegalStateException}.
 */
public final class Plan implements AutoCloseable {
    final long handle;
    volatile boolean isClosed;
    /** Null for the default plan. */
    private final Cleaner.Cleanable release;

    /** Opens a plan on what {@code --device} takes, such as {@code "auto"}, {@code "cuda:1"} or {@code "cuda,cpu"}. */
    public Plan(String device) {
        this(device, 0);
    }

    /** Opens a plan that uses at most {@code memoryLimit} bytes of a device's memory, or any amount if that is 0. */
    public Plan(String device, long memoryLimit) {
        try (var arena = Arena.ofConfined()) {
            var opened = arena.allocate(JAVA_LONG);
            NativeLibrary.check(Downcalls.call(NativeLibrary.PLAN_OPEN, NativeLibrary.PROGRAM,
                    deviceText(arena, device), checkedLimit(memoryLimit), opened.address(), 0));
            handle = opened.get(JAVA_LONG, 0);
        }
        release = NativeLibrary.CLEANER.register(this, OpenPlans.add(handle));
    }

    private Plan() {
        try (var arena = Arena.ofConfined()) {
            var found = arena.allocate(JAVA_LONG);
            NativeLibrary.check(Downcalls.call(NativeLibrary.PLAN_DEFAULT, NativeLibrary.PROGRAM, found.address()));
            handle = found.get(JAVA_LONG, 0);
        }
        OpenPlans.add(handle);
        release = null;
    }

    /** {@return the plan of the static functions} It starts on {@code auto}, and closing it does nothing. */
    public static Plan defaultPlan() {
        return Default.PLAN;
    }

    /** {@return the entry points, as calls that wait and bring their results to the host} */
    public HostCalls call() {
        return new HostCalls(this);
    }

    /** {@return the entry points, as calls that wait and leave their arrays and structs on the device} */
    public OnDeviceCalls onDevice() {
        return new OnDeviceCalls(this);
    }

    /** {@return the entry points, as calls that return at once} Arguments in host memory are copied first. */
    public SubmittedCalls submit() {
        return new SubmittedCalls(this);
    }

    /** {@return the entry points, as calls that only load code and take memory} They change no argument. */
    public WarmUpCalls warmUp() {
        return new WarmUpCalls(this);
    }

    /**
     * {@return the entry points, as calls that are timed on each candidate and move the plan to the fastest} Without
     * candidates, each device worth trying is one. The calls change no argument, and return the winner's name.
     */
    public TimedCalls keepFastest(String... candidates) {
        return new TimedCalls(this, candidates.length == 0 ? null : String.join(";", List.of(candidates)));
    }

    /** {@return where calls run} */
    public String device() {
        return text(NativeLibrary.PLAN_DEVICE);
    }

    /** Waits, and runs later calls on another device, where the arrays follow. A failure changes nothing. */
    public void moveTo(String device) {
        try (var arena = Arena.ofConfined()) {
            command(NativeLibrary.PLAN_MOVE, deviceText(arena, device));
        }
    }

    /** Waits, and sets the limit on a device's memory. 0 lifts it. */
    public void limitMemory(long bytes) {
        command(NativeLibrary.PLAN_LIMIT_MEMORY, checkedLimit(bytes));
    }

    /** Waits for all submitted calls, and throws the first of their errors that no wait has thrown. */
    public void await() {
        command(NativeLibrary.PLAN_WAIT, 0);
    }

    /** Says whether profiles have times as well as counts, which costs a little at each launch. */
    public void timeKernels(boolean isTimed) {
        command(NativeLibrary.PLAN_TIME_KERNELS, isTimed ? 1 : 0);
    }

    /** {@return the JSON of {@code --profile}, for all that the plan did since it was last taken} It waits first. */
    public String takeProfile() {
        return text(NativeLibrary.PLAN_TAKE_PROFILE);
    }

    /** {@return a new array of zeros} */
    public <A extends HostArray<A>> DeviceArray<A> zeros(ElementType<A> type, long... shape) {
        return newArray(Objects.requireNonNull(type, "`type` is null"), shape.clone(), MemorySegment.NULL);
    }

    /** {@return a copy of an off-heap array} */
    public <A extends HostArray<A>> DeviceArray<A> upload(HostArray<A> source) {
        Objects.requireNonNull(source, "`source` is null");
        return newArray(source.type, source.shape, HostStorage.usable("source", source.memory, false));
    }

    /** {@return a copy of one struct} */
    public <A extends HostArray<A>> DeviceArray<A> upload(Mirror<A> source) {
        Objects.requireNonNull(source, "`source` is null");
        return newArray(source.type$(), new long[0], HostStorage.usable("source", source.asSegment(), false));
    }

    /** {@return a copy of a plain array of any rank, such as a {@code float[][]}} */
    public <A extends HostArray<A>> DeviceArray<A> upload(ElementType<A> type, Object source) {
        var plain = new PlainArray("source", Objects.requireNonNull(type, "`type` is null"), source);
        try (var arena = Arena.ofConfined()) {
            return newArray(type, plain.shape, plain.copyInto(arena));
        }
    }

    /** Waits for the submitted calls, and frees the plan with all its arrays. Closing it again does nothing. */
    @Override
    public void close() {
        if (release != null) {
            isClosed = true;
            release.clean();
        }
    }

    void requireOpen() {
        if (isClosed) {
            throw new IllegalStateException("the plan is closed");
        }
    }

    /** As {@link NativeLibrary#check}. The runtime takes a plan that another thread has just closed for bad input. */
    void check(long status) {
        try {
            NativeLibrary.check(status);
        } catch (IllegalArgumentException refusal) {
            requireOpen();
            throw refusal;
        }
    }

    static long deviceText(Arena arena, String device) {
        if (Objects.requireNonNull(device, "`device` is null").indexOf(0) >= 0) {
            throw new IllegalArgumentException("`device` has a NUL character");
        }
        return arena.allocateFrom(device).address();
    }

    private static long checkedLimit(long bytes) {
        if (bytes < 0) {
            throw new IllegalArgumentException("the memory limit " + bytes + " is negative");
        }
        return bytes;
    }

    private <A extends HostArray<A>> DeviceArray<A> newArray(ElementType<A> type, long[] shape, MemorySegment source) {
        requireOpen();
        type.length(shape);
        try (var arena = Arena.ofConfined()) {
            long json = arena.allocateFrom(type.json).address();
            long sizes = arena.allocateFrom(JAVA_LONG, shape).address();
            var created = arena.allocate(JAVA_LONG);
            // The first held segment is the function's sixth argument.
            check(Downcalls.callHolding(List.of(created, source), NativeLibrary.ARRAY_NEW, handle, json,
                    shape.length, sizes, source.address()));
            return new DeviceArray<>(this, type, created.get(JAVA_LONG, 0), shape);
        }
    }

    private void command(MemorySegment function, long argument) {
        requireOpen();
        check(Downcalls.call(function, handle, argument));
        Reference.reachabilityFence(this);
    }

    private String text(MemorySegment function) {
        try (var arena = Arena.ofConfined()) {
            var text = arena.allocate(JAVA_LONG);
            command(function, text.address());
            return Downcalls.text(text.get(JAVA_LONG, 0));
        }
    }

    private static final class Default {
        static final Plan PLAN = new Plan();
    }
}
