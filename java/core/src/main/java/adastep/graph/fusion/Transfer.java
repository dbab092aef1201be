package adastep.graph.fusion;

import adastep.graph.Tensor;

/**
 * A copy between a caller's float32 buffer and a tensor in a back end's arena. An import computes
 * {@code scale * x + shift}.
 *
 * @param bindingIndex the index of the buffer's name in the graph's inputs or outputs
 * @param isPlanar whether the buffer's layout is {@code [channels, height, width]}
 */
public record Transfer(
    int bindingIndex, boolean isPlanar, float scale, float shift, Tensor tensor) {}
