// The arguments of Adastep's three kernels, which the CPU and CUDA libraries share.
//
// Noise is counter-based. Element e of sample i is normal variate e % 4 of Philox4x32-10 at
//   key     = (low, high) words of the seed
//   counter = (e / 4, purpose << 24 | step, low word of i, high word of i)
// with elements in NCHW order. Words (0, 1) give variates 0 and 1; words (2, 3) give 2 and 3:
//   u = float(first >> 1) 2^-31 + 2^-32,  angle = pi int32(second) 2^-31,
//   sqrt(-2 ln u) (cos angle, sin angle).
//
// Launchers never allocate, synchronise, print or exit. They return 0 or an error code.
#ifndef ADASTEP_H_
#define ADASTEP_H_

#include <stdint.h>

#define ADASTEP_MAX_HISTORY 4

typedef enum {
  ADASTEP_START_NOISE,
  ADASTEP_STEP_NOISE,
  ADASTEP_DAE_NOISE,
  ADASTEP_PATH_NOISE
} adastep_purpose;

// The order matches UnaryFunction in Java.
typedef enum {
  ADASTEP_NO_ACTIVATION,
  ADASTEP_SILU,
  ADASTEP_RELU,
  ADASTEP_GELU,
  ADASTEP_MISH,
  // Only the elementwise kernel implements these.
  ADASTEP_TANH_GELU,
  ADASTEP_QUICK_GELU,
  ADASTEP_SIN,
  ADASTEP_COS
} adastep_activation;

// The order matches Pooling in Java.
typedef enum { ADASTEP_POOL_MAX, ADASTEP_POOL_MEAN, ADASTEP_POOL_MEAN_INSIDE } adastep_pooling;

// `count` contiguous samples with indices from `first`, and the parameters of their noise.
typedef struct {
  uint64_t seed;
  int64_t first;
  int64_t count;
  int64_t elements;         // floats in a sample, at most 2^34
  int64_t output_elements;  // per sample: `elements`, or 2 `elements` with a learned variance
  uint32_t purpose;         // an adastep_purpose
  uint32_t step;            // below 2^24
} adastep_batch;

// out = z
typedef struct {
  adastep_batch batch;
  float* out;
} adastep_normal_args;

// x0     = clamp(p x + q output, -clip, clip), which propagates NaN
// next   = a x + b output + c x0 + sum(d[j] history[j]) + s exp(k variance) z
// record = u x + v x0
// The paper's Eq. 4 on a score is a = 1 + h, b = 2 h, s = sqrt(2 h).
// `next` may alias `x`, and `record` may alias an entry of `history`.
typedef struct {
  adastep_batch batch;
  const float* x;
  const float* output;                        // null for zeros
  const float* history[ADASTEP_MAX_HISTORY];  // unused entries are null and come last
  float* next;
  float* record;  // may be null
  float p, q, clip;
  float a, b, c;
  float d[ADASTEP_MAX_HISTORY];
  float s, k;  // no noise is drawn if s is 0, and no variance is read if k is 0
  float u, v;
} adastep_step_args;

// losses[sample] = mean((p noisy + q output - z)^2), with a summation order fixed by `elements`.
typedef struct {
  adastep_batch batch;
  const float* noisy;  // not read if p is 0
  const float* output;
  float* losses;
  float p, q;
} adastep_dae_loss_args;

typedef struct {
  float a, b, c, s;
} adastep_path_row;

// Each element is a particle that starts at x = 0 and is updated in registers by every row:
//   x = a x + b centre[e] + c + s z
// One Philox draw covers four rows, so z of row k is normal variate k % 4 at
//   counter = (e, purpose << 24 | k / 4, low word of i, high word of i)
// and a sample has at most 2^32 elements.
typedef struct {
  adastep_batch batch;
  const float* centre;           // one sample
  const adastep_path_row* rows;  // four for each draw
  float* out;
  int64_t draws;  // at most 2^24
} adastep_path_args;

#endif  // ADASTEP_H_
