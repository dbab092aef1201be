// Elementwise activation functions. All propagate NaN.
#ifndef ADASTEP_COMMON_ACTIVATION_H_
#define ADASTEP_COMMON_ACTIVATION_H_

#include "adastep.h"
#include "common/elementary.h"

namespace adastep {

template <class F>
ADASTEP_INLINE F apply_activation(adastep_activation activation, F x) {
  using E = Elementary<F>;
  switch (activation) {
    case ADASTEP_SILU:
      return x / (1.0f + E::exp(-x));
    case ADASTEP_RELU:
      return clamp_min(x, 0.0f);
    case ADASTEP_GELU:
      return 0.5f * x * (1.0f + E::erf(0.70710678f * x));
    case ADASTEP_MISH: {
      // tanh(ln(1 + e)) = n / (n + 2), which rounds to 1 in float32 before n overflows.
      const F e = E::exp(clamp_max(x, 20.0f));
      const F n = e * (e + 2.0f);
      return x * (n / (n + 2.0f));
    }
    case ADASTEP_TANH_GELU:
      // x (1 + tanh(u)) / 2 = x sigmoid(2 u).
      return x / (1.0f + E::exp(-1.59576912f * (x + 0.044715f * x * x * x)));
    case ADASTEP_QUICK_GELU:
      return x / (1.0f + E::exp(-1.702f * x));
    default:
      return x;
  }
}

}  // namespace adastep

#endif  // ADASTEP_COMMON_ACTIVATION_H_
