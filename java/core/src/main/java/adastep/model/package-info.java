/** The model interface of samplers and tuners: a function of a state and a noise level. */
package adastep.model;
