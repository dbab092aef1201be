/**
 * Generated bindings of {@code adastep_cpu.h}. They do not validate arguments, and are not part of
 * the API.
 */
package adastep.cpu.jni;
