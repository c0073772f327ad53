import het.shapes.*;
import java.util.ArrayList;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** What could crash a JVM. */
final class Jvm {
    private static volatile int zero;

    private Jvm() {}

    /** The JVM handles these through signals, for which drivers install handlers of their own. */
    static void checkSignals() {
        Check.thrown(ArithmeticException.class, () -> zero = 1 / zero);
        Check.thrown(NullPointerException.class, () -> zero = (zero == 0 ? null : new int[1]).length);
        Check.thrown(StackOverflowError.class, Jvm::descend);
    }

    /** Virtual threads share a plan, and each gets its own error. */
    static void checkThreads() throws Exception {
        try (var plan = new Plan("cpu"); var threads = Executors.newVirtualThreadPerTaskExecutor()) {
            var ends = new ArrayList<Future<?>>();
            for (int thread = 0; thread < 16; thread++) {
                int number = 1000 + thread;
                ends.add(threads.submit(() -> {
                    for (int round = 0; round < 50; round++) {
                        var x = plan.upload(F32Array.TYPE, new float[] {number});
                        plan.submit().scale(x, round);
                        Check.equal(plan.call().pick(x, 0), (float) number * round);
                        var failure = Check.thrown(HetException.class, () -> plan.call().pick(x, number));
                        Check.equal(failure.getMessage().contains("" + number), true);
                    }
                }));
            }
            System.gc();
            for (var end : ends) {
                end.get();
            }
        }
    }

    /** Drivers compile kernels on the caller's stack. */
    static void checkSmallStack(String device) {
        CompletableFuture.runAsync(() -> Plans.check(device), task -> new Thread(null, task, device, 256 << 10).start())
                .join();
    }

    /** However the threads interleave, no call runs on freed memory. */
    static void checkClosingDuringCalls() {
        for (int round = 0; round < 20; round++) {
            var plan = new Plan("cpu");
            var started = new CompletableFuture<Void>();
            // So large that freeing it unmaps it.
            var whole = U32Array.allocate(1 << 26);
            var x = U32Array.view(whole.asSegment().asSlice(0, 8), 2);
            var calls = CompletableFuture.runAsync(() -> Check.thrown(IllegalStateException.class, () -> {
                while (true) {
                    plan.call().churn(x, 100_000);
                    started.complete(null);
                    Thread.yield();
                }
            }));
            CompletableFuture.anyOf(started, calls).join();
            try {
                whole.close();
            } catch (IllegalStateException inUse) {
                Check.equal(inUse.getMessage(), "cannot close an array while another thread uses it");
                plan.close();
            }
            calls.join();
            whole.close();
            plan.close();
        }
    }

    /** Whether the closing comes before Java's own check or after it, the call throws the same. */
    static void checkClosingDuringSubmits() {
        for (int round = 0; round < 100; round++) {
            try (var plan = new Plan("cpu")) {
                var started = new CompletableFuture<Void>();
                var x = plan.zeros(F32Array.TYPE, 2);
                var calls = CompletableFuture.runAsync(() -> Check.thrown(IllegalStateException.class, () -> {
                    while (true) {
                        plan.submit().scale(x, 1).await();
                        x.read(float[].class);
                        started.complete(null);
                    }
                }));
                CompletableFuture.anyOf(started, calls).join();
                Runnable close = round % 2 == 0 ? plan::close : x::close;
                close.run();
                calls.join();
            }
        }
    }

    static void leaveCallsQueued() {
        for (String device : new String[] {"cpu", "opencl", "vulkan"}) {
            var plan = new Plan(device);
            var x = plan.zeros(F32Array.TYPE, 1000);
            for (int call = 0; call < 100; call++) {
                plan.submit().scale(x, 2);
                plan.submit().negate(new boolean[1000]);
            }
        }
        var plan = new Plan("cpu");
        plan.submit().churn(plan.zeros(U32Array.TYPE, 2), 100_000_000);
        plan.submit().signOff();
    }

    private static void descend() {
        descend();
    }
}
