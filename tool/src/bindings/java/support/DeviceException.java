/** The device is missing, has failed or is out of memory. */
public final class DeviceException extends HetException {
    private static final long serialVersionUID = 1;

    DeviceException(String message) {
        super(message);
    }
}
