/** Writers of generated samples. */
package adastep.data.sink;
