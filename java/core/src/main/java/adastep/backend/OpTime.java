package adastep.backend;

/**
 * The time and nominal cost of one fused operation on a full batch.
 *
 * @param kind the operation's category, such as {@code convolution}
 * @param name the category with the operation's shapes
 * @param flops the floating-point operations of the direct algorithm
 * @param bytes the memory traffic if each tensor and weight is moved once
 * @param seconds the time on the device, or 0 if another operation's kernel includes this one
 */
public record OpTime(String kind, String name, long flops, long bytes, double seconds) {}
