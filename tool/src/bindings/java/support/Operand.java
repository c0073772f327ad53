/**
 * An argument that lies outside the Java heap: an off-heap array, an array on a device, or one struct.
 *
 * @param <A> the off-heap array of its element type
 */
public sealed interface Operand<A extends HostArray<A>> permits HostArray, DeviceArray, Mirror {}
