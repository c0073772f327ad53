import java.nio.file.Path;

final class Caller {
    public static void main(String[] arguments) throws Exception {
        HostArrays.check(Path.of(arguments[1]));
        BadInput.check();
        for (String device : new String[] {"cpu", "opencl", "vulkan"}) {
            Jvm.checkSmallStack(device);
            Jvm.checkSignals();
        }
        Plans.checkMoves();
        Jvm.checkThreads();
        Jvm.checkClosingDuringCalls();
        Jvm.checkClosingDuringSubmits();
        Pictures.check(Path.of(arguments[0]), Path.of(arguments[1]));
        Jvm.leaveCallsQueued();
    }
}
