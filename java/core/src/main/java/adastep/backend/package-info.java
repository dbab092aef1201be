/**
 * The device abstraction: buffers, kernels and networks, with argument validation before every
 * native call, and a pure Java implementation.
 */
package adastep.backend;
