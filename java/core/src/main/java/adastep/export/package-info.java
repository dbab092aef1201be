/** Converts a schedule to the formats of other samplers. */
package adastep.export;
