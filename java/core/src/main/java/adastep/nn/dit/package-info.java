/** The config and the graph of a diffusers {@code DiTTransformer2DModel}. */
package adastep.nn.dit;
