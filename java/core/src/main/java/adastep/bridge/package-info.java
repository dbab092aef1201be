/** Models that run in a separate process and communicate over its standard input and output. */
package adastep.bridge;
