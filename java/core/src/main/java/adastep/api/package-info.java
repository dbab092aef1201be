/** The entry point of the API: a device, and the models loaded onto it. */
package adastep.api;
