import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Makes the JVM's exit wait for submitted calls, since a driver that is torn down in the middle of one can crash. */
final class OpenPlans {
    private static final Set<Handle> HANDLES = ConcurrentHashMap.newKeySet();

    static {
        try {
            Runtime.getRuntime().addShutdownHook(new Thread(() -> HANDLES.forEach(Handle::await), "hetc"));
        } catch (IllegalStateException alreadyExiting) {
            // The first plan was opened by another hook, which must wait for its own calls.
        }
    }

    private OpenPlans() {}

    /** The answer releases the plan. It does not refer to the {@link Plan}, which can thus be collected. */
    static Runnable add(long plan) {
        var handle = new Handle(plan);
        HANDLES.add(handle);
        return handle::release;
    }

    /** Releasing waits too, but a wait that began meanwhile would return at once. So the two exclude each other. */
    private static final class Handle {
        private final long plan;

        Handle(long plan) {
            this.plan = plan;
        }

        synchronized void await() {
            Downcalls.call(NativeLibrary.PLAN_WAIT, plan);
        }

        synchronized void release() {
            Downcalls.call(NativeLibrary.RELEASE, plan);
            HANDLES.remove(this);
        }
    }
}
