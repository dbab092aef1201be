// Data movement layers: resizing, channel concatenation, and NCHW/NHWC transposition.
#include "cpu/kernels.h"
#include "cpu/simd.h"

namespace adastep::ADASTEP_ISA {
namespace {

class ResizeNearest final : public Layer {
 public:
  explicit ResizeNearest(const ResizeSpec& spec) : in_(spec.in), out_(spec.out) {}

  int count_parts(Workload workload, int) const override {
    return workload.count_parts(workload.image_count * out_.height,
                                2 * out_.width * out_.channels / kLaneCount);
  }

  void run_part(const LayerCall& call, int, Partition partition) const override {
    const int64_t row_count = call.workload.image_count * out_.height, channels = in_.channels;
    for (int64_t row = partition.begin(row_count), end = partition.end(row_count); row < end;
         ++row) {
      const int64_t source_row =
          row / out_.height * in_.height + row % out_.height * in_.height / out_.height;
      for (int64_t x = 0; x < out_.width; ++x) {
        std::copy_n(
            call.first_input + (source_row * in_.width + x * in_.width / out_.width) * channels,
            channels, call.output + (row * out_.width + x) * channels);
      }
    }
  }

 private:
  const Extent in_, out_;
};

class Concat final : public Layer {
 public:
  explicit Concat(const ConcatSpec& spec) : spec_(spec) {}

  int count_parts(Workload workload, int) const override {
    return workload.count_parts(workload.image_count * spec_.pixel_count,
                                spec_.channels[0] + spec_.channels[1]);
  }

  void run_part(const LayerCall& call, int, Partition partition) const override {
    const auto [first_channels, second_channels] = spec_.channels;
    const int64_t batch_pixel_count = call.workload.image_count * spec_.pixel_count;
    for (int64_t pixel = partition.begin(batch_pixel_count), end = partition.end(batch_pixel_count);
         pixel < end; ++pixel) {
      float* destination = call.output + pixel * (first_channels + second_channels);
      std::copy_n(call.first_input + pixel * first_channels, first_channels, destination);
      std::copy_n(call.second_input + pixel * second_channels, second_channels,
                  destination + first_channels);
    }
  }

 private:
  const ConcatSpec spec_;
};

class Transpose final : public Layer {
 public:
  explicit Transpose(const TransposeSpec& spec) : spec_(spec) {}

  int count_parts(Workload workload, int) const override {
    return workload.count_parts(workload.image_count, spec_.row_count * spec_.column_count);
  }

  void run_part(const LayerCall& call, int, Partition partition) const override {
    const auto [row_count, column_count, scale, shift] = spec_;
    const int64_t image_count = call.workload.image_count;
    for (int64_t image = partition.begin(image_count), end = partition.end(image_count);
         image < end; ++image) {
      const float* source = call.first_input + image * call.first_input_stride;
      float* destination = call.output + image * row_count * column_count;
      for (int64_t r = 0; r < row_count; ++r) {
        for (int64_t c = 0; c < column_count; ++c)
          destination[c * row_count + r] = scale * *source++ + shift;
      }
    }
  }

 private:
  const TransposeSpec spec_;
};

}  // namespace

Layer* make_resize_nearest(const ResizeSpec& spec) { return make_layer<ResizeNearest>(spec); }
Layer* make_concat(const ConcatSpec& spec) { return make_layer<Concat>(spec); }
Layer* make_transpose(const TransposeSpec& spec) { return make_layer<Transpose>(spec); }

}  // namespace adastep::ADASTEP_ISA
