/** The CUDA back end. Its kernels need only the driver; networks also need cuDNN and cuBLASLt. */
package adastep.cuda;
