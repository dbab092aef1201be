/**
 * Timestep sequences: fixed spacings, the paper's error bound, and algorithms that minimize it.
 * Nothing in this package calls a model.
 */
package adastep.schedule;
