// Counter-based normal noise: Philox4x32-10, then Box-Muller. adastep.h defines the counter.
#ifndef ADASTEP_COMMON_NOISE_H_
#define ADASTEP_COMMON_NOISE_H_

#include "adastep.h"
#include "common/elementary.h"

namespace adastep {

template <class F>
using WordOf = typename Elementary<F>::Word;

inline constexpr int kPhiloxRounds = 10;

// Applies one Philox round (Salmon, Moraes, Dror and Shaw, 2011). `round` is zero-based.
template <class F>
ADASTEP_INLINE void apply_philox_round(uint64_t key, uint32_t round, WordOf<F> (&counter)[4]) {
  constexpr uint32_t kMultiplier0 = 0xD2511F53, kMultiplier1 = 0xCD9E8D57;
  constexpr uint32_t kWeyl0 = 0x9E3779B9, kWeyl1 = 0xBB67AE85;
  const uint32_t key0 = static_cast<uint32_t>(key) + round * kWeyl0;
  const uint32_t key1 = static_cast<uint32_t>(key >> 32) + round * kWeyl1;
  const WordOf<F> word0 = counter[0], word2 = counter[2];
  counter[0] = Elementary<F>::multiply_high(word2, kMultiplier1) ^ (counter[1] ^ key0);
  counter[1] = word2 * kMultiplier1;
  counter[2] = Elementary<F>::multiply_high(word0, kMultiplier0) ^ (counter[3] ^ key1);
  counter[3] = word0 * kMultiplier0;
}

// Overwrites `counter` with its four random words.
template <class F>
ADASTEP_INLINE void apply_philox(uint64_t key, WordOf<F> (&counter)[4]) {
  for (int round = 0; round < kPhiloxRounds; ++round) apply_philox_round<F>(key, round, counter);
}

// Returns sqrt(-2 ln u), where u is the uniform variate of `radius_word`.
template <class F>
ADASTEP_INLINE F compute_box_muller_radius(WordOf<F> radius_word) {
  using E = Elementary<F>;
  return E::sqrt(-2.0f *
                 E::log(E::convert_signed_to_float(radius_word >> 1) * 0x1p-31f + 0x1p-32f));
}

// Writes two standard normal variates to z0 and z1.
template <class F>
ADASTEP_INLINE void apply_box_muller(F radius, WordOf<F> angle_word, F& z0, F& z1) {
  F sine, cosine;
  Elementary<F>::sincospi(Elementary<F>::convert_signed_to_float(angle_word) * 0x1p-31f, sine,
                          cosine);
  z0 = radius * cosine;
  z1 = radius * sine;
}

// Returns word 1 of the counter.
ADASTEP_INLINE uint32_t encode_noise_stream(uint32_t purpose, uint32_t step) {
  return purpose << 24 | step;
}

// Writes the four normal variates of `counter` to z, and overwrites `counter`.
template <class F>
ADASTEP_INLINE void generate_counter_normals(uint64_t seed, WordOf<F> (&counter)[4], F (&z)[4]) {
  apply_philox<F>(seed, counter);
  apply_box_muller(compute_box_muller_radius<F>(counter[0]), counter[1], z[0], z[1]);
  apply_box_muller(compute_box_muller_radius<F>(counter[2]), counter[3], z[2], z[3]);
}

// Writes the noise of elements [4 group, 4 group + 4) of sample batch.first + sample_offset to z.
ADASTEP_INLINE void generate_normals(const adastep_batch& batch, int64_t sample_offset,
                                     uint32_t group, float (&z)[4]) {
  const uint64_t sample = static_cast<uint64_t>(batch.first + sample_offset);
  uint32_t counter[4] = {group, encode_noise_stream(batch.purpose, batch.step),
                         static_cast<uint32_t>(sample), static_cast<uint32_t>(sample >> 32)};
  generate_counter_normals(batch.seed, counter, z);
}

}  // namespace adastep

#endif  // ADASTEP_COMMON_NOISE_H_
