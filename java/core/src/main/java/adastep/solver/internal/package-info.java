/** The solver loop and the coefficients of each solver. */
package adastep.solver.internal;
