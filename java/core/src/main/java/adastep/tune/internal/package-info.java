/** The search, optimization and evaluation stages of the tuner. */
package adastep.tune.internal;
