/** Readers of configs, safetensors files and PyTorch pickles. */
package adastep.checkpoint.format;
