/** A network as a validated list of unfused operations, independent of device and architecture. */
package adastep.graph;
