/**
 * Locates a checkpoint's files, on disk or on the Hugging Face Hub, and reads its configs and
 * tensors without executing code. Independent of the network architecture.
 */
package adastep.checkpoint;
