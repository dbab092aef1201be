/** The graphs of diffusers' {@code AutoencoderKL} and {@code VQModel}. */
package adastep.nn.vae;
