// One element of the fused step and of the DAE loss. adastep.h gives the formulas.
#ifndef ADASTEP_COMMON_STEP_H_
#define ADASTEP_COMMON_STEP_H_

#include "adastep.h"
#include "common/elementary.h"

namespace adastep {

template <class F>
struct StepResult {
  F next, record;
};

// Scales z by the model's learned variance. Requires row.k != 0.
template <class F>
ADASTEP_INLINE F scale_noise(const adastep_step_args& row, F z, F variance) {
  return z * Elementary<F>::exp(row.k * variance);
}

// `history` is sum(d[j] history[j]). `noise` is z, scaled by the learned variance if row.k != 0.
template <class F>
ADASTEP_INLINE StepResult<F> compute_step_result(const adastep_step_args& row, F x, F output,
                                                 F history, F noise) {
  const F x0 = clamp_min(clamp_max(row.p * x + row.q * output, row.clip), -row.clip);
  return {row.a * x + row.b * output + row.c * x0 + history + row.s * noise,
          row.u * x + row.v * x0};
}

// Returns the residual whose mean square is the DAE loss.
template <class F>
ADASTEP_INLINE F compute_dae_residual(const adastep_dae_loss_args& args, F noisy, F output, F z) {
  return args.p * noisy + args.q * output - z;
}

}  // namespace adastep

#endif  // ADASTEP_COMMON_STEP_H_
