/** Timestep and sigma sequences, and interpolation. */
package adastep.schedule.internal;
