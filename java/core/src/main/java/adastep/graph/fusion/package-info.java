/**
 * Lowers a graph to the fused operations that every back end implements, and plans their memory.
 */
package adastep.graph.fusion;
