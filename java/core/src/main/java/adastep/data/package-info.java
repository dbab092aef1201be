/** Sources of samples (data sets), sinks for generated samples, and conversion to images. */
package adastep.data;
