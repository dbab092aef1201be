// resize: applies a separable filter to `image_count` planar RGB images of floats in [0, 255].
//
// `sizes` is {source height, source width, output height, output width, taps per pixel}. `taps` has
// one record for each output column and then for each output row: the first source index, followed
// by the weights. The horizontal pass is rounded before the vertical one, to bytes if
// `round_to_bytes` and otherwise to floats. Weights have 22 fractional bits, so each product is
// exact in double and the result equals the host's. Channel c is then mapped to
// affine[c] * value + affine[3 + c].
#include "launch.cuh"

namespace adastep::cuda {
namespace {

constexpr int kChannels = 3;

struct ResizeArguments {
  int source_height, source_width, height, width, tap_count;
  bool round_to_bytes;
  float scales[kChannels], shifts[kChannels];
};

// Returns the rounded sum of weight * load(index) over the taps of `tap_record`. Indices are
// clamped to [0, size), since records are padded with zero weights.
template <typename LoadValue>
__device__ float apply_taps(const float* tap_record, int source_size,
                            const ResizeArguments& arguments, LoadValue load_value) {
  const int first_index = static_cast<int>(tap_record[0]);
  double sum = 0;
  for (int i = 0; i < arguments.tap_count; ++i) {
    const int index = first_index + i < 0 ? 0 : min(first_index + i, source_size - 1);
    sum += static_cast<double>(tap_record[1 + i]) * load_value(index);
  }
  return arguments.round_to_bytes ? static_cast<float>(min(255, static_cast<int>(sum + 0.5)))
                                  : static_cast<float>(sum);
}

// One thread computes all channels of one output pixel.
__global__ void resize_images(const float* source, const float* taps, int pixel_count,
                              ResizeArguments arguments, float* output) {
  if (get_global_thread_index() >= pixel_count) return;
  const int pixel = static_cast<int>(get_global_thread_index());
  const int x = pixel % arguments.width, y = pixel / arguments.width % arguments.height;
  const int image = pixel / arguments.width / arguments.height;
  const float* column_taps = taps + x * (arguments.tap_count + 1);
  const float* row_taps = taps + (arguments.width + y) * (arguments.tap_count + 1);
#pragma unroll
  for (int channel = 0; channel < kChannels; ++channel) {
    const int64_t plane = int64_t{image} * kChannels + channel;
    const float value = apply_taps(row_taps, arguments.source_height, arguments, [&](int row) {
      const float* source_row =
          source + (plane * arguments.source_height + row) * arguments.source_width;
      return apply_taps(column_taps, arguments.source_width, arguments,
                        [&](int column) { return source_row[column]; });
    });
    output[(plane * arguments.height + y) * arguments.width + x] =
        arguments.scales[channel] * value + arguments.shifts[channel];
  }
}

}  // namespace
}  // namespace adastep::cuda

using namespace adastep::cuda;

int adastep_cuda_resize_images(adastep_address queue, adastep_address source, int image_count,
                               const int* sizes, adastep_address taps, int round_to_bytes,
                               const float* affine, adastep_address output) {
  const ResizeArguments arguments{sizes[0],
                                  sizes[1],
                                  sizes[2],
                                  sizes[3],
                                  sizes[4],
                                  round_to_bytes != 0,
                                  {affine[0], affine[1], affine[2]},
                                  {affine[3], affine[4], affine[5]}};
  const int64_t pixel_count = int64_t{image_count} * arguments.height * arguments.width;
  if (pixel_count > INT32_MAX) return cudaErrorInvalidValue;
  return launch_kernel(get_queue(queue), resize_images, make_elementwise_grid(pixel_count),
                       static_cast<const float*>(source), static_cast<const float*>(taps),
                       static_cast<int>(pixel_count), arguments, static_cast<float*>(output));
}
