// The warp-wide matrix instructions. The host emulation replaces this header.
//
// With g = lane / 4 and t = lane % 4, a fragment is one register that holds elements 2t and 2t + 1
// of row g of an 8x8 matrix of halves.
#ifndef ADASTEP_CUDA_TENSOR_CORE_CUH_
#define ADASTEP_CUDA_TENSOR_CORE_CUH_

#include <cuda_fp16.h>

#include <cstdint>

namespace adastep::cuda {

__device__ inline uint32_t pack_fragment(float first_value, float second_value) {
  const __half2_raw pair = __floats2half2_rn(first_value, second_value);
  return pair.x | static_cast<uint32_t>(pair.y) << 16;
}

// Loads four matrices from shared memory. Lane 8i + r gives the address of row r of matrix i.
template <bool kTransposed>
__device__ inline void load_fragments(const __half* row, uint32_t (&fragments)[4]) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(row));
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragments[0]), "=r"(fragments[1]), "=r"(fragments[2]), "=r"(fragments[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragments[0]), "=r"(fragments[1]), "=r"(fragments[2]), "=r"(fragments[3])
                 : "r"(address)
                 : "memory");
  }
}

// sums += a b', in float. `a` is 16x16: top left, bottom left, top right, bottom right. `b` is
// 8x16. `sums` is 16x8: columns 2t and 2t + 1 of row g, then of row g + 8.
__device__ inline void multiply_add(const uint32_t (&a)[4], uint32_t b_left, uint32_t b_right,
                                    float (&sums)[4]) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_left), "r"(b_right));
#else
  for (int half = 0; half < 2; ++half) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b_left : b_right));
  }
#endif
}

}  // namespace adastep::cuda

#endif  // ADASTEP_CUDA_TENSOR_CORE_CUH_
