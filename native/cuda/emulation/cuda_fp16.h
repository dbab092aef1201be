// For tests: IEEE half precision, rounded to nearest even.
#ifndef ADASTEP_EMULATION_CUDA_FP16_H_
#define ADASTEP_EMULATION_CUDA_FP16_H_

#include <bit>
#include <cmath>
#include <cstdint>

struct __half {
  _Float16 value;

  __half() = default;
  explicit __half(float source) : value(static_cast<_Float16>(source)) {}
  explicit operator float() const { return value; }
};

inline __half __ushort_as_half(uint16_t bits) { return std::bit_cast<__half>(bits); }

#endif  // ADASTEP_EMULATION_CUDA_FP16_H_
