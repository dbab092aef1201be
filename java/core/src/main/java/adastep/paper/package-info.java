/**
 * The paper's experiments. They compute the values and samples that {@code adastep paper} plots.
 */
package adastep.paper;
