/**
 * The CPU back end: memory management, threading and scheduling for the kernels in {@code
 * native/cpu}.
 */
package adastep.cpu;
