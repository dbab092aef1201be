/** Schedules, their file format, and the samplers that run them. */
package adastep.solver;
