import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Calls C functions of up to six integers or pointers. The x86-64 convention lets a function ignore further
 * arguments, so one method handle serves them all, and a program does not wait for thirty to be linked.
 */
@SuppressWarnings("restricted")
final class Downcalls {
    /** A method handle has room for little more. */
    private static final int MAX_HELD = 100;
    private static final FunctionDescriptor WORDS =
            FunctionDescriptor.of(JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG);
    private static final MethodHandle PLAIN = Linker.nativeLinker().downcallHandle(WORDS);
    private static final ConcurrentHashMap<Integer, MethodHandle> HOLDING = new ConcurrentHashMap<>();

    private Downcalls() {}

    static MemorySegment libc(String name) {
        return Linker.nativeLinker().defaultLookup().find(name).orElseThrow(() -> new UnsatisfiedLinkError(name));
    }

    static long call(MemorySegment function, long a) {
        return call(function, a, 0, 0, 0, 0);
    }

    static long call(MemorySegment function, long a, long b) {
        return call(function, a, b, 0, 0, 0);
    }

    static long call(MemorySegment function, long a, long b, long c, long d, long e) {
        try {
            return (long) PLAIN.invokeExact(function, a, b, c, d, e);
        } catch (Throwable thrown) {
            throw unchecked(thrown);
        }
    }

    /**
     * Keeps the memory of {@code held} from being freed during the call. Only a segment that is itself an argument has
     * that protection, so they follow the five words. The first can thus serve as a sixth argument.
     */
    static long callHolding(List<MemorySegment> held, MemorySegment function, long a, long b, long c, long d, long e) {
        if (held.isEmpty()) {
            return call(function, a, b, c, d, e);
        }
        if (held.size() > MAX_HELD) {
            throw new IllegalArgumentException("a call takes at most " + MAX_HELD + " off-heap arrays and structs");
        }
        MemorySegment[] segments = held.toArray(new MemorySegment[Math.ceilDiv(held.size(), 4) * 4]);
        Arrays.fill(segments, held.size(), segments.length, MemorySegment.NULL);
        MethodHandle handle = HOLDING.computeIfAbsent(segments.length, Downcalls::holding);
        try {
            return (long) handle.invokeExact(function, a, b, c, d, e, segments);
        } catch (Throwable thrown) {
            throw unchecked(thrown);
        }
    }

    static String text(long address) {
        return address == 0 ? "" : MemorySegment.ofAddress(address).reinterpret(Long.MAX_VALUE).getString(0);
    }

    private static MethodHandle holding(int count) {
        FunctionDescriptor descriptor = WORDS;
        for (int added = 0; added < count; added++) {
            descriptor = descriptor.appendArgumentLayouts(ADDRESS);
        }
        return Linker.nativeLinker().downcallHandle(descriptor).asSpreader(MemorySegment[].class, count);
    }

    private static RuntimeException unchecked(Throwable thrown) {
        if (thrown instanceof Error error) {
            throw error;
        }
        return thrown instanceof RuntimeException exception ? exception : new IllegalStateException(thrown);
    }
}
