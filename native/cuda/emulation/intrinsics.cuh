// For tests: the instructions of ../intrinsics.cuh.
#ifndef ADASTEP_EMULATION_INTRINSICS_CUH_
#define ADASTEP_EMULATION_INTRINSICS_CUH_

#include "cuda_runtime.h"

namespace adastep::cuda {

inline void wait_for_previous_kernel() { emulation::record_dependency_wait(); }

inline void prefetch_to_l2(const void*) {}

// Rounds to 12 significant bits, which stays within the error that the PTX manual allows.
inline float approximate_tanh(float x) {
  return std::isnan(x) ? x : __uint_as_float((__float_as_uint(tanhf(x)) + 0x800) & ~0xfffu);
}

}  // namespace adastep::cuda

#endif  // ADASTEP_EMULATION_INTRINSICS_CUH_
