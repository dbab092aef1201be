/** Converts prompts to tokens, and tokens to embeddings on a device. */
package adastep.pipeline.text;
