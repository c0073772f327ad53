import java.lang.foreign.Arena;
import java.lang.foreign.ValueLayout;
import java.lang.ref.Reference;

/**
 * A submitted call. It runs whether or not this object is kept.
 *
 * @param <R> its results, which lie on the device
 */
public final class Call<R> {
    private final Plan plan;
    private final long handle;
    private final R results;

    Call(Plan plan, long handle, R results) {
        this.plan = plan;
        this.handle = handle;
        this.results = results;
        NativeLibrary.releaseWith(this, handle);
    }

    /** {@return the results, without waiting} Later calls can take them at once, and reading one waits. */
    public R results() {
        return results;
    }

    /** {@return whether the call has ended, well or not} */
    public boolean isDone() {
        plan.requireOpen();
        try (var arena = Arena.ofConfined()) {
            var isDone = arena.allocate(ValueLayout.JAVA_INT);
            plan.check(Downcalls.call(NativeLibrary.CALL_IS_DONE, handle, isDone.address()));
            return isDone.get(ValueLayout.JAVA_INT, 0) != 0;
        } finally {
            Reference.reachabilityFence(this);
        }
    }

    /** {@return the results, once the call has ended} If it failed, this throws its error, each time. */
    public R await() {
        plan.requireOpen();
        plan.check(Downcalls.call(NativeLibrary.CALL_WAIT, handle));
        Reference.reachabilityFence(this);
        return results;
    }
}
