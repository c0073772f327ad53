import java.io.FileOutputStream;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.ref.Cleaner;

/** The shared library in this jar, and its functions. */
@SuppressWarnings("restricted")
final class NativeLibrary {
    /** Releases what the caller never closed. */
    static final Cleaner CLEANER = Cleaner.create();

    private static final int MFD_CLOEXEC = 1;
    private static final SymbolLookup SYMBOLS = load();

    static final long PROGRAM = find("hetc_program").address();

    static {
        long version = Downcalls.call(find("hetc_interface_version"), 0);
        if (version != BuiltFor.INTERFACE_VERSION) {
            throw refusal("it is from an incompatible version of hetc, with interface " + version + " instead of "
                    + BuiltFor.INTERFACE_VERSION);
        }
        if (Downcalls.call(find("hetc_fingerprint"), PROGRAM) != BuiltFor.FINGERPRINT) {
            throw refusal("its entry points are not those that these classes were generated for");
        }
    }

    static final MemorySegment PLAN_OPEN = find("hetc_plan_open");
    static final MemorySegment PLAN_DEFAULT = find("hetc_plan_default");
    static final MemorySegment PLAN_MOVE = find("hetc_plan_move");
    static final MemorySegment PLAN_LIMIT_MEMORY = find("hetc_plan_limit_memory");
    static final MemorySegment PLAN_DEVICE = find("hetc_plan_device");
    static final MemorySegment PLAN_WAIT = find("hetc_plan_wait");
    static final MemorySegment PLAN_TIME_KERNELS = find("hetc_plan_time_kernels");
    static final MemorySegment PLAN_TAKE_PROFILE = find("hetc_plan_take_profile");
    static final MemorySegment PLAN_CALL = find("hetc_plan_call");
    static final MemorySegment PLAN_SUBMIT = find("hetc_plan_submit");
    static final MemorySegment PLAN_WARM_UP = find("hetc_plan_warm_up");
    static final MemorySegment PLAN_KEEP_FASTEST = find("hetc_plan_keep_fastest");
    static final MemorySegment ARRAY_NEW = find("hetc_array_new");
    static final MemorySegment ARRAY_SHAPE = find("hetc_array_shape");
    static final MemorySegment ARRAY_READ = find("hetc_array_read");
    static final MemorySegment ARRAY_WRITE = find("hetc_array_write");
    static final MemorySegment CALL_IS_DONE = find("hetc_call_is_done");
    static final MemorySegment CALL_WAIT = find("hetc_call_wait");
    static final MemorySegment FREE = find("hetc_free");
    static final MemorySegment RELEASE = find("hetc_release");
    private static final MemorySegment ERROR = find("hetc_error");

    static {
        // The text belongs to the carrier thread, which a virtual thread could leave while it waits for a class to
        // load. So all that reads it is loaded now.
        lastError();
    }

    private NativeLibrary() {}

    /** Throws what an exit status stands for. It must follow the call at once. */
    static void check(long status) {
        if ((int) status != 0) {
            String message = lastError();
            throw switch ((int) status) {
                case 2 -> new IllegalArgumentException(message);
                case 4 -> new DeviceException(message);
                default -> new HetException(message);
            };
        }
    }

    /** Releases a handle once its owner is unreachable, or when the answer is cleaned. */
    static Cleaner.Cleanable releaseWith(Object owner, long handle) {
        return CLEANER.register(owner, () -> Downcalls.call(RELEASE, handle));
    }

    private static String lastError() {
        return Downcalls.text(Downcalls.call(ERROR, 0));
    }

    /** Loads from memory, so no file is left behind and no folder needs to allow execution. */
    private static SymbolLookup load() {
        String system = System.getProperty("os.name") + " on " + System.getProperty("os.arch");
        if (!system.equals("Linux on amd64")) {
            throw refusal("it is for Linux on amd64, and this is " + system);
        }
        try (var arena = Arena.ofConfined(); var library = NativeLibrary.class.getResourceAsStream("library.so")) {
            if (library == null) {
                throw new IOException("the jar lacks library.so");
            }
            // The loader knows the library by this descriptor's number, so it stays open.
            long name = arena.allocateFrom("hetc-program").address();
            int descriptor = (int) Downcalls.call(Downcalls.libc("memfd_create"), name, MFD_CLOEXEC);
            if (descriptor < 0) {
                throw new IOException("memfd_create failed");
            }
            String path = "/proc/self/fd/" + descriptor;
            try (var file = new FileOutputStream(path)) {
                library.transferTo(file);
            }
            return SymbolLookup.libraryLookup(path, Arena.global());
        } catch (IOException | IllegalArgumentException cause) {
            throw refusal(cause.getMessage());
        }
    }

    private static MemorySegment find(String name) {
        return SYMBOLS.find(name).orElseThrow(() -> refusal("it is from an incompatible version, without " + name));
    }

    private static UnsatisfiedLinkError refusal(String reason) {
        return new UnsatisfiedLinkError("cannot use " + BuiltFor.LIBRARY + ": " + reason);
    }
}
