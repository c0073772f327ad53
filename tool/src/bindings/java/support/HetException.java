/**
 * A run-time error in the Het program, such as an index out of bounds. Its message starts with
 * {@code FILE:LINE:COLUMN}. The plan stays usable.
 */
public sealed class HetException extends RuntimeException permits DeviceException {
    private static final long serialVersionUID = 1;

    HetException(String message) {
        super(message);
    }
}
