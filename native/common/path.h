// Simulates a particle's path in registers. adastep.h defines the formula and the counter.
#ifndef ADASTEP_COMMON_PATH_H_
#define ADASTEP_COMMON_PATH_H_

#include "adastep.h"
#include "common/noise.h"

namespace adastep {

template <class F>
struct Particle {
  WordOf<F> element, sample_low, sample_high;
  F centre;
  F x;
};

// Advances `particles` from x = 0 through all of args.rows. Processing kCount particles together
// amortises the row loads and hides the latency of noise generation.
template <class F, int kCount>
ADASTEP_INLINE void simulate_path(const adastep_path_args& args, Particle<F> (&particles)[kCount]) {
  for (Particle<F>& particle : particles) particle.x = F{};
  for (int64_t draw = 0; draw < args.draws; ++draw) {
    const uint32_t stream = encode_noise_stream(args.batch.purpose, static_cast<uint32_t>(draw));
    F z[kCount][4];
    for (int p = 0; p < kCount; ++p) {
      const Particle<F>& particle = particles[p];
      WordOf<F> counter[4] = {particle.element, stream + WordOf<F>{}, particle.sample_low,
                              particle.sample_high};
      generate_counter_normals(args.batch.seed, counter, z[p]);
    }
    for (int k = 0; k < 4; ++k) {
      const adastep_path_row row = args.rows[4 * draw + k];
      for (int p = 0; p < kCount; ++p) {
        Particle<F>& particle = particles[p];
        particle.x = row.a * particle.x + (row.b * particle.centre + row.c + row.s * z[p][k]);
      }
    }
  }
}

}  // namespace adastep

#endif  // ADASTEP_COMMON_PATH_H_
