/** The measurements of {@code adastep bench}. */
package adastep.cli.benchmark;
