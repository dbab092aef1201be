/** The graphs of diffusers' {@code UNet2DModel} and {@code UNet2DConditionModel}. */
package adastep.nn.unet;
