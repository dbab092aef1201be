// Converts between the caller's float32 tensors, which are NCHW if `is_planar` and otherwise NHWC,
// and a network's padded channels-last tensors.
//
// import: output = scale input + shift for `image_count` images, and zeros for the other images. If
// `is_shared`, all read input image 0. export: converts the first `image_count` images.
// pack_filter: converts [outputs, channels, rows, columns] weights to the libraries' filter layout.
//
// Each kernel reads and writes its data once.
#include "tensor.cuh"

namespace adastep::cuda {
namespace {

template <typename T>
__device__ int get_dense_index(const Tensor<T>& tensor, bool is_planar, Coordinates coordinates,
                               int i) {
  const int pixel = coordinates.y * tensor.width + coordinates.x, channel = coordinates.channel + i;
  return coordinates.image * tensor.channels * tensor.get_pixel_count() +
         (is_planar ? channel * tensor.get_pixel_count() + pixel
                    : pixel * tensor.channels + channel);
}

template <typename T>
__global__ void import_images(const float* input, int image_count, bool is_planar, bool is_shared,
                              float scale, float shift, Tensor<T> output) {
  wait_for_previous_kernel();
  if (get_global_thread_index() >= output.get_pack_count()) return;
  const Coordinates coordinates =
      output.get_pack_coordinates(static_cast<int>(get_global_thread_index()));
  Coordinates source_coordinates = coordinates;
  if (is_shared) source_coordinates.image = 0;
  float values[kPackSize<T>];
  for (int i = 0; i < kPackSize<T>; ++i) {
    const bool is_valid =
        coordinates.image < image_count && coordinates.channel + i < output.channels;
    values[i] =
        is_valid ? scale * input[get_dense_index(output, is_planar, source_coordinates, i)] + shift
                 : 0.0f;
  }
  store_pack(values, output.get_element(coordinates));
}

template <typename T>
__global__ void export_images(Tensor<T> input, bool is_planar, float* output) {
  wait_for_previous_kernel();
  if (get_global_thread_index() >= input.get_pack_count()) return;
  const Coordinates coordinates =
      input.get_pack_coordinates(static_cast<int>(get_global_thread_index()));
  float values[kPackSize<T>];
  load_pack(input.get_element(coordinates), values);
  for (int i = 0; i < kPackSize<T>; ++i) {
    if (coordinates.channel + i < input.channels)
      output[get_dense_index(input, is_planar, coordinates, i)] = values[i];
  }
}

// The range of weight taps, along one axis, whose sum is one filter tap.
struct TapRange {
  int begin, end;
};

// A filter larger than the weights starts with zeros.
__device__ TapRange get_padded_taps(int tap, int extra_padding) {
  return tap < extra_padding ? TapRange{0, 0}
                             : TapRange{tap - extra_padding, tap - extra_padding + 1};
}

// Three taps on a 2x upsampled image cover two input pixels: through taps {0} and {1, 2} for an
// even output pixel, and through {0, 1} and {2} for an odd one.
__device__ TapRange get_folded_taps(int tap, int parity) {
  return tap == 0 ? TapRange{0, 1 + parity} : TapRange{1 + parity, 3};
}

// The filter's images are its output channels. A folded filter has four sets of them, one for each
// parity of the output's row and column.
template <typename T>
__global__ void pack_filter(const float* weights, int output_count, int row_count, int column_count,
                            bool fold_upsample, Tensor<T> filter) {
  if (get_global_thread_index() >= filter.get_pack_count()) return;
  const Coordinates coordinates =
      filter.get_pack_coordinates(static_cast<int>(get_global_thread_index()));
  const int parity = coordinates.image / pad_channels(output_count);
  const int output = coordinates.image % pad_channels(output_count);
  const int extra_padding = filter.width - column_count;
  const TapRange row_taps = fold_upsample ? get_folded_taps(coordinates.y, parity / 2)
                                          : get_padded_taps(coordinates.y, extra_padding);
  const TapRange column_taps = fold_upsample ? get_folded_taps(coordinates.x, parity % 2)
                                             : get_padded_taps(coordinates.x, extra_padding);
  float values[kPackSize<T>] = {};
  for (int y = row_taps.begin; y < row_taps.end && output < output_count; ++y) {
    for (int x = column_taps.begin; x < column_taps.end; ++x) {
      for (int i = 0; i < kPackSize<T>; ++i) {
        const int channel = coordinates.channel + i;
        if (channel >= filter.channels) continue;
        values[i] +=
            weights[((output * filter.channels + channel) * row_count + y) * column_count + x];
      }
    }
  }
  store_pack(values, filter.get_element(coordinates));
}

}  // namespace
}  // namespace adastep::cuda

using namespace adastep::cuda;

int adastep_cuda_import_images(adastep_address queue, adastep_address input, int image_count,
                               int is_planar, int is_shared, float scale, float shift,
                               const adastep_cuda_tensor* output) {
  return dispatch_element_type(*output, [&](auto element) {
    using T = decltype(element);
    const Tensor<T> output_tensor(*output);
    return launch_kernel(
        get_queue(queue), import_images<T>,
        make_elementwise_grid(output_tensor.get_pack_count()).allow_dependent_launch(),
        static_cast<const float*>(input), image_count, is_planar != 0, is_shared != 0, scale, shift,
        output_tensor);
  });
}

int adastep_cuda_export_images(adastep_address queue, const adastep_cuda_tensor* input,
                               int image_count, int is_planar, adastep_address output) {
  return dispatch_element_type(*input, [&](auto element) {
    using T = decltype(element);
    Tensor<T> input_tensor(*input);
    input_tensor.image_count = image_count;
    return launch_kernel(
        get_queue(queue), export_images<T>,
        make_elementwise_grid(input_tensor.get_pack_count()).allow_dependent_launch(), input_tensor,
        is_planar != 0, static_cast<float*>(output));
  });
}

int adastep_cuda_pack_filter(adastep_address queue, adastep_address weights, int output_count,
                             int row_count, int column_count, int fold_upsample,
                             const adastep_cuda_tensor* filter) {
  return dispatch_element_type(*filter, [&](auto element) {
    using T = decltype(element);
    const Tensor<T> output_tensor(*filter);
    return launch_kernel(get_queue(queue), pack_filter<T>,
                         make_elementwise_grid(output_tensor.get_pack_count()),
                         static_cast<const float*>(weights), output_count, row_count, column_count,
                         fold_upsample != 0, output_tensor);
  });
}
