/**
 * The bindings that JavaCPP generates from {@code adastep_cuda.h}. Not for use outside the CUDA
 * back end, and imports only JavaCPP.
 */
package adastep.cuda.jni;
