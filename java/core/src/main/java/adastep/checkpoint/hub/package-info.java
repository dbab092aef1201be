/** Resolves a model name to local files, and downloads them from the Hugging Face Hub. */
package adastep.checkpoint.hub;
