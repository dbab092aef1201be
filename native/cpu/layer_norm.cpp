// Layer norm, with an optional scale and shift for each image. The variance is summed about the
// mean, in a second pass over a pixel in cache.
#include "cpu/kernels.h"
#include "cpu/simd.h"

namespace adastep::ADASTEP_ISA {
namespace {

class LayerNorm final : public Layer {
 public:
  explicit LayerNorm(const LayerNormSpec& spec) : spec_(spec) {}

  int64_t get_packed_float_count() const override { return 2 * spec_.channels; }

  void pack_parameters(const float* gamma, const float* beta, float* packed) override {
    std::copy_n(beta, spec_.channels, std::copy_n(gamma, spec_.channels, packed));
    gamma_ = packed;
    beta_ = packed + spec_.channels;
  }

  int count_parts(Workload workload, int) const override {
    return workload.count_parts(workload.image_count * spec_.pixel_count, spec_.channels);
  }

  void run_part(const LayerCall& call, int, Partition partition) const override {
    const int64_t channels = spec_.channels,
                  batch_pixel_count = call.workload.image_count * spec_.pixel_count;
    for (int64_t pixel = partition.begin(batch_pixel_count), end = partition.end(batch_pixel_count);
         pixel < end; ++pixel) {
      const float* input = call.first_input + pixel * channels;
      float* output = call.output + pixel * channels;
      Vec sums = {}, squares = {};
      for_each_vector(channels, [&](int64_t c, int64_t lane_count)
                                    ADASTEP_LAMBDA { sums += load_vector(input + c, lane_count); });
      const float mean = sum_lanes(sums) / channels;
      for_each_vector(channels, [&](int64_t c, int64_t lane_count) ADASTEP_LAMBDA {
        const Vec deviation = load_vector(input + c, lane_count) - mean;
        squares +=
            make_lane_indices() < static_cast<uint32_t>(lane_count) ? deviation * deviation : Vec{};
      });
      const float variance = sum_lanes(squares) / channels;
      // An overflowed variance must not yield a finite output.
      const float scale = variance < INFINITY ? 1 / sqrtf(variance + spec_.epsilon) : NAN;
      const int64_t image = pixel / spec_.pixel_count;
      const float* scales =
          call.second_input ? call.second_input + image * spec_.scale_stride : nullptr;
      const float* shifts = call.third_input + image * spec_.shift_stride;
      for_each_vector(channels, [&](int64_t c, int64_t lane_count) ADASTEP_LAMBDA {
        const Vec normalized = (load_vector(input + c, lane_count) - mean) * scale;
        Vec y =
            normalized * load_vector(gamma_ + c, lane_count) + load_vector(beta_ + c, lane_count);
        if (scales)
          y = y * (1.0f + load_vector(scales + c, lane_count)) +
              load_vector(shifts + c, lane_count);
        store_vector(output + c, y, lane_count);
      });
    }
  }

 private:
  const LayerNormSpec spec_;
  const float *gamma_ = nullptr, *beta_ = nullptr;
};

}  // namespace

Layer* make_layer_norm(const LayerNormSpec& spec) { return make_layer<LayerNorm>(spec); }

}  // namespace adastep::ADASTEP_ISA
