/** Converts between images and latents on a device. */
package adastep.pipeline.latent;
