// PTX instructions without a portable CUDA C++ intrinsic. The host emulation replaces this header.
#ifndef ADASTEP_CUDA_INTRINSICS_CUH_
#define ADASTEP_CUDA_INTRINSICS_CUH_

namespace adastep::cuda {

// Waits until the stream's previous kernel has completed and its writes are visible, then allows
// the next dependent launch. At most two kernels of a stream are therefore resident at once.
__device__ inline void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

__device__ inline void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// The relative error is at most 2^-11.
__device__ inline float approximate_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace adastep::cuda

#endif  // ADASTEP_CUDA_INTRINSICS_CUH_
