// Group norm with conditioning and an activation, over one or two inputs that are read in place.
//
// The first pass sums each channel over fixed strips of pixels. The partial sums are reduced in
// double precision to a scale and a shift per channel, which the second pass applies. The image's
// first pixel is subtracted before summing, to avoid cancellation in the variance.
#include <cmath>

#include "common/activation.h"
#include "cpu/kernels.h"
#include "cpu/simd.h"

namespace adastep::ADASTEP_ISA {
namespace {

constexpr int64_t kStripPixels = 256;

class GroupNorm final : public Layer {
  enum Phase { kSum, kApply, kPhaseCount };

 public:
  explicit GroupNorm(const GroupNormSpec& spec)
      : spec_(spec),
        channels_(spec.channels[0] + spec.channels[1]),
        strip_count_(ceil_div(spec.pixel_count, kStripPixels)) {}

  int64_t get_packed_float_count() const override { return 2 * channels_; }

  void pack_parameters(const float* gamma, const float* beta, float* packed) override {
    gamma_ = packed;
    beta_ = packed + channels_;
    std::copy_n(gamma, channels_, packed);
    std::copy_n(beta, channels_, packed + channels_);
  }

  int64_t get_shared_scratch_float_count(Workload workload) const override {
    return workload.image_count * strip_count_ * 2 * channels_;
  }
  int64_t get_thread_scratch_float_count() const override { return 6 * channels_; }

  int count_phases(Workload workload) const override {
    return is_split_by_image(workload) ? 1 : kPhaseCount;
  }

  int count_parts(Workload workload, int phase) const override {
    const int64_t vector_count = ceil_div(channels_, kLaneCount);
    if (is_split_by_image(workload))
      return workload.count_parts(workload.image_count, 8 * spec_.pixel_count * vector_count);
    if (phase == kSum)
      return workload.count_parts(workload.image_count * strip_count_,
                                  2 * spec_.pixel_count / strip_count_ * vector_count);
    return workload.count_parts(workload.image_count * spec_.pixel_count, 3 * vector_count);
  }

  void run_part(const LayerCall& call, int phase, Partition partition) const override {
    const int64_t image_count = call.workload.image_count;
    if (is_split_by_image(call.workload)) {
      for (int64_t image = partition.begin(image_count), end = partition.end(image_count);
           image < end; ++image) {
        sum_strips(call, image * strip_count_, (image + 1) * strip_count_);
        normalise_pixels(call, image * spec_.pixel_count, (image + 1) * spec_.pixel_count);
      }
    } else if (phase == kSum) {
      sum_strips(call, partition.begin(image_count * strip_count_),
                 partition.end(image_count * strip_count_));
    } else {
      normalise_pixels(call, partition.begin(image_count * spec_.pixel_count),
                       partition.end(image_count * spec_.pixel_count));
    }
  }

 private:
  // If one thread processes a whole image, the second pass reads it from cache.
  static bool is_split_by_image(Workload workload) {
    return workload.image_count % workload.thread_count == 0 ||
           workload.image_count > 4 * workload.thread_count;
  }

  // Calls body(address of `pixel`, channel count, channel offset) for each input.
  template <class Body>
  ADASTEP_INLINE void for_each_input(const LayerCall& call, int64_t pixel, Body body) const {
    for (int i = 0; i < (spec_.channels[1] > 0 ? 2 : 1); ++i) {
      body((i == 0 ? call.first_input : call.second_input) + pixel * spec_.channels[i],
           spec_.channels[i], i * spec_.channels[0]);
    }
  }

  void sum_strips(const LayerCall& call, int64_t begin, int64_t end) const {
    for (int64_t strip = begin; strip < end; ++strip) {
      const int64_t begin_pixel = strip % strip_count_ * kStripPixels,
                    end_pixel = std::min(begin_pixel + kStripPixels, spec_.pixel_count);
      float* sums = call.shared_scratch + strip * 2 * channels_;
      std::fill_n(sums, 2 * channels_, 0.0f);
      for_each_input(call, strip / strip_count_ * spec_.pixel_count,
                     [&](const float* image, int64_t channels, int64_t channel_offset) {
                       int64_t p = begin_pixel;
                       for (; p + 8 <= end_pixel; p += 8)
                         accumulate_pixels<8>(image, p, channels, sums + channel_offset);
                       for (; p < end_pixel; ++p)
                         accumulate_pixels<1>(image, p, channels, sums + channel_offset);
                     });
    }
  }

  template <int kPixelCount>
  ADASTEP_INLINE void accumulate_pixels(const float* image, int64_t pixel, int64_t channels,
                                        float* sums) const {
    float* squares = sums + channels_;
    for_each_vector(channels, [&](int64_t c, int64_t lane_count) ADASTEP_LAMBDA {
      const Vec origin = load_vector(image + c, lane_count);
      Vec sum = {}, square_sum = {};
      for (int p = 0; p < kPixelCount; ++p) {
        const Vec x = load_vector(image + (pixel + p) * channels + c, lane_count) - origin;
        sum += x;
        square_sum += x * x;
      }
      store_vector(sums + c, load_vector(sums + c, lane_count) + sum, lane_count);
      store_vector(squares + c, load_vector(squares + c, lane_count) + square_sum, lane_count);
    });
  }

  // Writes each channel's mean and mean square, including the conditioning bias, to `moments`.
  void reduce_strips(const LayerCall& call, int64_t image, const float* conditioning_values,
                     double* moments) const {
    std::fill_n(moments, 2 * channels_, 0.0);
    for (int64_t strip = image * strip_count_; strip < (image + 1) * strip_count_; ++strip) {
      const float* sums = call.shared_scratch + strip * 2 * channels_;
      for (int64_t c = 0; c < 2 * channels_; ++c) moments[c] += sums[c];
    }
    const bool has_bias = spec_.conditioning == ADASTEP_CPU_BIAS;
    const double inverse_pixel_count = 1.0 / spec_.pixel_count;
    for_each_input(call, image * spec_.pixel_count,
                   [&](const float* first_pixel, int64_t channel_count, int64_t channel_offset) {
                     for (int64_t c = channel_offset; c < channel_offset + channel_count; ++c) {
                       const double origin = double{first_pixel[c - channel_offset]} +
                                             (has_bias ? conditioning_values[c] : 0.0f);
                       const double mean = moments[c] * inverse_pixel_count,
                                    mean_square = moments[channels_ + c] * inverse_pixel_count;
                       moments[c] = origin + mean;
                       moments[channels_ + c] = mean_square + origin * (origin + 2 * mean);
                     }
                   });
  }

  void compute_coefficients(const LayerCall& call, int64_t image, float* scales,
                            float* shifts) const {
    const float* conditioning_values = call.third_input + image * spec_.conditioning_stride;
    const auto moments = reinterpret_cast<double*>(call.thread_scratch + 2 * channels_);
    reduce_strips(call, image, conditioning_values, moments);
    const int64_t group_size = channels_ / spec_.group_count;
    for (int64_t first_channel = 0; first_channel < channels_; first_channel += group_size) {
      double mean = 0, mean_square = 0;
      for (int64_t c = first_channel; c < first_channel + group_size; ++c) {
        mean += moments[c];
        mean_square += moments[channels_ + c];
      }
      mean /= group_size;
      const double variance = std::max(mean_square / group_size - mean * mean, 0.0);
      // An overflowed variance gives NaN; a scale of 0 would hide the overflow.
      const double inverse_deviation =
          std::isinf(variance) ? NAN : 1 / sqrt(variance + spec_.epsilon);
      for (int64_t c = first_channel; c < first_channel + group_size; ++c) {
        double scale = gamma_[c] * inverse_deviation, shift = beta_[c] - mean * scale;
        if (spec_.conditioning == ADASTEP_CPU_BIAS) shift += conditioning_values[c] * scale;
        if (spec_.conditioning == ADASTEP_CPU_SCALE_SHIFT) {
          scale *= 1.0 + conditioning_values[c];
          shift = shift * (1.0 + conditioning_values[c]) + conditioning_values[channels_ + c];
        }
        scales[c] = static_cast<float>(scale);
        shifts[c] = static_cast<float>(shift);
      }
    }
  }

  // `begin` and `end` are pixel indices over the whole batch.
  void normalise_pixels(const LayerCall& call, int64_t begin, int64_t end) const {
    while (begin < end) {
      const int64_t image = begin / spec_.pixel_count,
                    image_end = std::min(end, (image + 1) * spec_.pixel_count);
      compute_coefficients(call, image, call.thread_scratch, call.thread_scratch + channels_);
      // SiLU is the common case, so it gets a loop specialised at compile time.
      if (spec_.activation == ADASTEP_SILU) {
        apply_coefficients(call, begin, image_end - begin, ADASTEP_SILU);
      } else {
        apply_coefficients(call, begin, image_end - begin, spec_.activation);
      }
      begin = image_end;
    }
  }

  ADASTEP_INLINE void apply_coefficients(const LayerCall& call, int64_t pixel, int64_t pixel_count,
                                         adastep_activation activation) const {
    for_each_input(call, pixel,
                   [&](const float* input, int64_t channels, int64_t channel_offset)
                       ADASTEP_LAMBDA {
                         const float* scales = call.thread_scratch + channel_offset;
                         float* output = call.output + pixel * channels_ + channel_offset;
                         int64_t p = 0;
                         for (; p + 4 <= pixel_count; p += 4) {
                           transform_pixels<4>(input + p * channels, channels, scales, activation,
                                               output + p * channels_);
                         }
                         for (; p < pixel_count; ++p) {
                           transform_pixels<1>(input + p * channels, channels, scales, activation,
                                               output + p * channels_);
                         }
                       });
  }

  // Processes `kPixelCount` pixels together to hide the latency of the activation.
  template <int kPixelCount>
  ADASTEP_INLINE void transform_pixels(const float* input, int64_t channels, const float* scales,
                                       adastep_activation activation, float* output) const {
    const int64_t output_stride = channels_;
    for_each_vector(channels, [&](int64_t c, int64_t lane_count) ADASTEP_LAMBDA {
      const Vec scale = load_vector(scales + c, lane_count),
                shift = load_vector(scales + output_stride + c, lane_count);
      Vec x[kPixelCount];
#pragma GCC unroll 4
      for (int p = 0; p < kPixelCount; ++p) {
        x[p] = apply_activation(activation,
                                load_vector(input + p * channels + c, lane_count) * scale + shift);
      }
#pragma GCC unroll 4
      for (int p = 0; p < kPixelCount; ++p)
        store_vector(output + p * output_stride + c, x[p], lane_count);
    });
  }

  const GroupNormSpec spec_;
  const int64_t channels_, strip_count_;
  const float* gamma_ = nullptr;
  const float* beta_ = nullptr;
};

}  // namespace

Layer* make_group_norm(const GroupNormSpec& spec) { return make_layer<GroupNorm>(spec); }

}  // namespace adastep::ADASTEP_ISA
