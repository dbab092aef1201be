/** The measurements of {@code adastep compare}. */
package adastep.cli.compare;
