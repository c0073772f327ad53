import java.util.Arrays;
import java.util.Objects;

final class Check {
    private Check() {}

    static void equal(Object actual, Object expected) {
        if (!Objects.deepEquals(actual, expected)) {
            throw new AssertionError("actual and expected: " + Arrays.deepToString(new Object[] {actual, expected}));
        }
    }

    /** Prints the message, for the snapshot. */
    static void refused(Class<? extends Throwable> expected, Runnable misuse) {
        System.out.println(expected.getSimpleName() + ": " + thrown(expected, misuse).getMessage());
    }

    static Throwable thrown(Class<? extends Throwable> expected, Runnable misuse) {
        try {
            misuse.run();
        } catch (Throwable thrown) {
            if (expected.isInstance(thrown)) {
                return thrown;
            }
            throw new AssertionError("expected " + expected, thrown);
        }
        throw new AssertionError("expected " + expected + ", but nothing was thrown");
    }
}
