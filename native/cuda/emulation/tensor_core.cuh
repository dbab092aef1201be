// For tests: ldmatrix and mma.m16n8k16.
#ifndef ADASTEP_EMULATION_TENSOR_CORE_CUH_
#define ADASTEP_EMULATION_TENSOR_CORE_CUH_

#include <array>

#include "matrix_instructions.h"

namespace adastep::cuda {

using Halves = std::array<__half, 2>;

inline uint32_t pack_fragment(float first_value, float second_value) {
  return std::bit_cast<uint32_t>(Halves{__half(first_value), __half(second_value)});
}

template <bool kTransposed>
[[gnu::noinline]] void load_fragments(const __half* row, uint32_t (&fragments)[4]) {
  if (reinterpret_cast<uintptr_t>(row) % 16 != 0) __builtin_trap();
  emulation::execute_for_warp(emulation::LdmatrixOperands{row, fragments}, [](const auto& lanes) {
    emulation::execute_ldmatrix(lanes, kTransposed);
  });
}

[[gnu::noinline]] inline void multiply_add(const uint32_t (&a)[4], uint32_t b_left,
                                           uint32_t b_right, float (&sums)[4]) {
  emulation::execute_for_warp(emulation::MmaOperands{a, {b_left, b_right}, sums},
                              emulation::execute_mma);
}

}  // namespace adastep::cuda

#endif  // ADASTEP_EMULATION_TENSOR_CORE_CUH_
