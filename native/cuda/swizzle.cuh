// The layout in shared memory that wgmma and tensor copies share, and wgmma's descriptor of it.
#ifndef ADASTEP_CUDA_SWIZZLE_CUH_
#define ADASTEP_CUDA_SWIZZLE_CUH_

#include <cuda_runtime.h>

#include <cstdint>

namespace adastep::cuda {

constexpr int kRowBytes = 128;  // 64 float16 channels

// The 128-byte swizzle: bits 4 to 6 of the absolute shared address are XORed with its bits 7 to 9.
__host__ __device__ constexpr uint32_t swizzle_address(uint32_t address) {
  return address ^ (address >> 3 & 0x70);
}

// Element (row r, k) of an operand is at swizzle_address(start + r / 8 stride + r % 8 128 + 2 k).
// `start` and `stride` are multiples of 16, and need not be multiples of 1024. In a transposed
// operand it is at
//   swizzle_address(start + k / 8 stride + k % 8 128 + r / 64 leading_offset + r % 64 2).
// Adding n to a descriptor adds 16 n bytes to its start.
__device__ inline uint64_t make_descriptor(uint32_t start, uint32_t stride = 8 * kRowBytes,
                                           uint32_t leading_offset = 0) {
  return (start & 0x3ffff) >> 4 | leading_offset >> 4 << 16 | uint64_t{stride >> 4} << 32 |
         uint64_t{1} << 62;
}

}  // namespace adastep::cuda

#endif  // ADASTEP_CUDA_SWIZZLE_CUH_
