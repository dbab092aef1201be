// For tests: each lane's operands of the matrix instructions, and their execution for a warp.
#ifndef ADASTEP_EMULATION_MATRIX_INSTRUCTIONS_H_
#define ADASTEP_EMULATION_MATRIX_INSTRUCTIONS_H_

#include <array>

#include "cuda_fp16.h"
#include "cuda_runtime.h"

namespace emulation {

struct LdmatrixOperands {
  const __half* row;
  uint32_t* fragments;
};

struct MmaOperands {
  const uint32_t* a;
  uint32_t b[2];
  float* sums;
};

struct WgmmaOperands {
  float* sums;
  std::array<uint32_t, 4> a;  // used if a_descriptor is 0
  uint64_t a_descriptor, b_descriptor;
  bool is_b_transposed, accumulate;
};

// ldmatrix.m8n8.x4
void execute_ldmatrix(const WarpOperands<LdmatrixOperands>& lanes, bool is_transposed);
// mma.m16n8k16
void execute_mma(const WarpOperands<MmaOperands>& lanes);
// The current warp's 16 rows of wgmma.m64n256k16, whose descriptors are offsets from `shared`.
void execute_wgmma(const std::array<const WgmmaOperands*, 32>& lanes, const char* shared);

}  // namespace emulation

#endif  // ADASTEP_EMULATION_MATRIX_INSTRUCTIONS_H_
