import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import het.particles.*;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.nio.file.Path;
import java.util.Arrays;

/**
 * Prints two median times in seconds, Java's and its baseline's, for {@code advance|moment COUNT LIBRARY} or for
 * {@code submit CALLS DEVICE}. The two take turns, and must give the same answer.
 */
public class Timings {
    private static final int ROUNDS = 41;
    private static final long WARM_UP_NANOSECONDS = 2_000_000_000L;
    private static final float DT = 1f / 1024;

    interface Work {
        void run() throws Throwable;
    }

    public static void main(String[] arguments) throws Throwable {
        if (arguments[0].equals("submit")) {
            submit(Integer.parseInt(arguments[1]), arguments[2]);
        } else {
            mirrors(arguments[0], Long.parseLong(arguments[1]), Path.of(arguments[2]));
        }
    }

    static void advance(ParticleArray particles, float dt) {
        for (long i = 0; i < particles.length(); i++) {
            Particle it = particles.get(i);
            Vec3 position = it.position(), velocity = it.velocity();
            position.x(position.x() + velocity.x() * dt);
            position.y(position.y() + velocity.y() * dt);
            position.z(position.z() + velocity.z() * dt);
        }
    }

    static double moment(ParticleArray particles) {
        double sum = 0;
        for (long i = 0; i < particles.length(); i++) {
            Particle it = particles.get(i);
            Vec3 at = it.position();
            sum += it.mass() * (at.x() * at.x() + at.y() * at.y() + at.z() * at.z());
        }
        return sum;
    }

    private static void mirrors(String loop, long count, Path library) throws Throwable {
        SymbolLookup symbols = SymbolLookup.libraryLookup(library, Arena.global());
        MethodHandle advance = Linker.nativeLinker().downcallHandle(
                symbols.find("advance").orElseThrow(), FunctionDescriptor.ofVoid(ADDRESS, JAVA_LONG, JAVA_FLOAT));
        MethodHandle moment = Linker.nativeLinker().downcallHandle(
                symbols.find("moment").orElseThrow(), FunctionDescriptor.of(JAVA_DOUBLE, ADDRESS, JAVA_LONG));
        try (var plan = new Plan("cpu"); var ours = ParticleArray.allocate(count);
                var theirs = ParticleArray.allocate(count)) {
            plan.call().scatter(ours);
            plan.call().scatter(theirs);
            var memory = theirs.asSegment();
            double[] sums = new double[2];
            Work[] moments = {() -> sums[0] = moment(ours), () -> sums[1] = (double) moment.invokeExact(memory, count)};
            Work[] advances = {() -> advance(ours, DT), () -> { advance.invokeExact(memory, count, DT); }};
            compare(1, loop.equals("moment") ? moments : advances);
            moments[0].run();
            moments[1].run();
            require(Math.abs(sums[0] - sums[1]) <= 1e-4 * sums[1], "Java has " + sums[0] + ", and C " + sums[1]);
        }
    }

    private static void submit(int calls, String device) throws Throwable {
        try (var plan = new Plan(device)) {
            DeviceArray<I32Array> ours = plan.zeros(I32Array.TYPE, 256), theirs = plan.zeros(I32Array.TYPE, 256);
            Work submitting = () -> {
                for (int call = 0; call < calls; call++) {
                    plan.submit().increment(ours);
                }
                plan.await();
            };
            compare(calls, submitting, () -> plan.submit().incrementOften(theirs, calls).await());
            int[] counts = ours.read(int[].class);
            require(counts[0] > 0 && Arrays.equals(counts, theirs.read(int[].class)), "the counts differ");
        }
    }

    private static void compare(int steps, Work... sides) throws Throwable {
        for (long start = System.nanoTime(); System.nanoTime() - start < WARM_UP_NANOSECONDS; ) {
            sides[0].run();
            sides[1].run();
        }
        long[][] times = new long[2][ROUNDS];
        for (int turn = 0; turn < 2 * ROUNDS; turn++) {
            long start = System.nanoTime();
            sides[turn % 2].run();
            times[turn % 2][turn / 2] = System.nanoTime() - start;
        }
        for (long[] side : times) {
            Arrays.sort(side);
            System.out.println(side[ROUNDS / 2] * 1e-9 / steps);
        }
    }

    private static void require(boolean holds, String otherwise) {
        if (!holds) {
            throw new AssertionError(otherwise);
        }
    }
}
