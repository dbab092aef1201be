/** The {@code adastep} command: flags, progress bars and reports. */
package adastep.cli;
