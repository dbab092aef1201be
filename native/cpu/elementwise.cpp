// The strided elementwise layer of common/elementwise.h. Its parameters are its constant operands.
#include "cpu/kernels.h"
#include "cpu/simd.h"

namespace adastep::ADASTEP_ISA {
namespace {

ADASTEP_INLINE Vec load_strided(const float* source, int64_t stride, int64_t lane_count) {
  if (stride == 1) return load_vector(source, lane_count);
  if (stride == 0) return broadcast_scalar(*source);
  Vec values = {};
  for (int64_t lane = 0; lane < lane_count; ++lane) values[lane] = source[lane * stride];
  return values;
}

class Elementwise final : public Layer {
 public:
  explicit Elementwise(const ElementwiseSpec& spec) : spec_(spec) {
    for (int axis = 0; axis < kMaxRank - 1; ++axis) pixel_count_ *= spec.dimensions[axis];
  }

  int64_t get_packed_float_count() const override {
    return count_constant_floats(0) + count_constant_floats(1);
  }

  void pack_parameters(const float* first_operand, const float* second_operand,
                       float* packed) override {
    constants_[0] = packed;
    constants_[1] = packed + count_constant_floats(0);
    std::copy_n(first_operand, count_constant_floats(0), constants_[0]);
    std::copy_n(second_operand, count_constant_floats(1), constants_[1]);
  }

  int count_parts(Workload workload, int) const override {
    return workload.count_parts(workload.image_count * pixel_count_, spec_.get_channel_count());
  }

  void run_part(const LayerCall& call, int, Partition partition) const override {
    const auto& [first_operand, second_operand] = spec_.operands;
    const float* first_base = first_operand.is_constant ? constants_[0] : call.first_input;
    const float* second_base = second_operand.is_constant ? constants_[1] : call.second_input;
    const int64_t first_stride = first_operand.strides[kMaxRank - 1];
    const int64_t second_stride = second_operand.strides[kMaxRank - 1];
    const int64_t channels = spec_.get_channel_count();
    const int64_t batch_pixel_count = call.workload.image_count * pixel_count_;
    for (int64_t pixel = partition.begin(batch_pixel_count), end = partition.end(batch_pixel_count);
         pixel < end; ++pixel) {
      const float* first_pixel = first_base + spec_.locate_pixel(first_operand, pixel);
      const float* second_pixel = second_base + spec_.locate_pixel(second_operand, pixel);
      float* output = call.output + pixel * channels;
      if (spec_.combination == Combination::kGather) {
        for (int64_t c = 0; c < channels; ++c) {
          const float row = second_pixel[c * second_stride];
          output[c] =
              spec_.has_row(row)
                  ? first_pixel[static_cast<int64_t>(row) * spec_.row_size + c * first_stride]
                  : NAN;
        }
        continue;
      }
      for_each_vector(channels, [&](int64_t c, int64_t lane_count) ADASTEP_LAMBDA {
        const Vec x = load_strided(first_pixel + c * first_stride, first_stride, lane_count);
        const Vec y =
            spec_.combination == Combination::kFirst
                ? x
                : load_strided(second_pixel + c * second_stride, second_stride, lane_count);
        store_vector(output + c, spec_.compute_output(x, y), lane_count);
      });
    }
  }

 private:
  int64_t count_constant_floats(int operand_index) const {
    return spec_.operands[operand_index].is_constant * spec_.operands[operand_index].element_count;
  }

  const ElementwiseSpec spec_;
  int64_t pixel_count_ = 1;
  float* constants_[2] = {};
};

}  // namespace

Layer* make_elementwise(const ElementwiseSpec& spec) { return make_layer<Elementwise>(spec); }

}  // namespace adastep::ADASTEP_ISA
