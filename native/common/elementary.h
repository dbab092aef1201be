// Elementary functions for the formulas that the CPU and CUDA kernels share.
//
// Every formula in this directory is a template on a type F: float on a GPU, a float vector on a
// CPU. It uses only operators and the members of Elementary<F>.
#ifndef ADASTEP_COMMON_ELEMENTARY_H_
#define ADASTEP_COMMON_ELEMENTARY_H_

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define ADASTEP_INLINE __host__ __device__ __forceinline__
#else
#define ADASTEP_INLINE inline __attribute__((always_inline))
#endif

namespace adastep {

inline constexpr float kPi = 3.14159265358979323846f;

template <class F>
struct Elementary;

template <>
struct Elementary<float> {
  // One 32-bit word per lane of F.
  using Word = uint32_t;

  static ADASTEP_INLINE Word multiply_high(Word a, uint32_t b) {
#ifdef __CUDA_ARCH__
    // __umulhi compiles to the same instruction that computes the low word of the product.
    return __umulhi(a, b);
#else
    return static_cast<Word>(uint64_t{a} * b >> 32);
#endif
  }
  static ADASTEP_INLINE float convert_signed_to_float(Word a) {
    return static_cast<float>(static_cast<int32_t>(a));
  }
  static ADASTEP_INLINE float sqrt(float x) { return sqrtf(x); }
  static ADASTEP_INLINE float erf(float x) { return erff(x); }
  static ADASTEP_INLINE float sin(float x) { return sinf(x); }
  static ADASTEP_INLINE float cos(float x) { return cosf(x); }

#ifdef __CUDA_ARCH__
  // __logf has an absolute error of 2^-21, which can flip the sign near x = 1; use a series there.
  static ADASTEP_INLINE float log(float x) {
    const float t = x - 1.0f;
    return fabsf(t) < 0x1p-6f ? t * (1.0f + t * (t * (1.0f / 3) - 0.5f)) : __logf(x);
  }
  static ADASTEP_INLINE float exp(float x) { return __expf(x); }
  static ADASTEP_INLINE void sincospi(float x, float& sine, float& cosine) {
    __sincosf(kPi * x, &sine, &cosine);
  }
#else
  static ADASTEP_INLINE float log(float x) { return logf(x); }
  static ADASTEP_INLINE float exp(float x) { return expf(x); }

  // Computes sin(pi x) and cos(pi x) for x in [-1, 1].
  static ADASTEP_INLINE void sincospi(float x, float& sine, float& cosine) {
    sine = sinf(kPi * x);
    cosine = cosf(kPi * x);
  }
#endif
};

// clamp_max and clamp_min propagate a NaN in x.
template <class F>
ADASTEP_INLINE F clamp_max(F x, float limit) {
  const F bound = limit - F{};
  return bound < x ? bound : x;
}

template <class F>
ADASTEP_INLINE F clamp_min(F x, float limit) {
  const F bound = limit - F{};
  return bound > x ? bound : x;
}

}  // namespace adastep

#endif  // ADASTEP_COMMON_ELEMENTARY_H_
