// Kernels that compute each output pixel from one pixel of each input, in one read and one write.
//
// epilogue: output = sums + bias + residual_scale residual, followed by an optional ReLU. `bias`
// and `residual` have the output's type, and may be null. `sums` is either the output itself or the
// result of a folded upsample (see layout.cu), which is interleaved here. Only in the latter case
// can the kernel also compute the output's statistics.
// resize_nearest: copies input pixel floor(position * input size / output size).
// concatenate: concatenates the channels of two inputs.
#include "statistics.cuh"

namespace adastep::cuda {
namespace {

template <typename T, int N>
__device__ void add_scaled_pack(const T* source, float scale, float (&sums)[N]) {
  float values[N];
  load_pack(source, values);
  for (int i = 0; i < N; ++i) sums[i] += scale * values[i];
}

// Position p of the padded 2x2 convolution reads pixels p - 1 and p, as do outputs 2p - 1 and 2p.
__device__ Coordinates get_folded_coordinates(Coordinates coordinates, int stride) {
  const int parity = 2 * (coordinates.y % 2) + coordinates.x % 2;
  return {coordinates.image, (coordinates.y + 1) / 2, (coordinates.x + 1) / 2,
          parity * stride + coordinates.channel};
}

template <typename T>
struct Epilogue {
  Tensor<T> sums;
  const T *bias, *residual;
  float residual_scale;
  bool relu;
  Tensor<T> output;

  // Rounds `values` to T, so that the statistics match the stored tensor.
  __device__ void compute_values(Coordinates coordinates, float (&values)[kPackSize<T>]) const {
    const bool is_folded = sums.stride != output.stride;
    load_pack(sums.get_element(is_folded ? get_folded_coordinates(coordinates, output.stride)
                                         : coordinates),
              values);
    if (bias != nullptr) add_scaled_pack(bias + coordinates.channel, 1.0f, values);
    if (residual != nullptr)
      add_scaled_pack(residual + (output.get_element(coordinates) - output.data), residual_scale,
                      values);
    for (float& value : values) {
      value = static_cast<float>(static_cast<T>(relu && value < 0 ? 0.0f : value));
    }
  }

  __device__ void load_values(int image, int pixel, int channel,
                              float (&values)[kPackSize<T>]) const {
    compute_values({image, pixel / output.width, pixel % output.width, channel}, values);
  }

  __device__ void store_values(int image, int pixel, int channel,
                               const float (&values)[kPackSize<T>]) const {
    store_pack(values, output.get_pixel(image, pixel) + channel);
  }
};

template <typename T>
__global__ void apply_epilogue(Epilogue<T> epilogue) {
  wait_for_previous_kernel();
  if (get_global_thread_index() >= epilogue.output.get_pack_count()) return;
  const Coordinates coordinates =
      epilogue.output.get_pack_coordinates(static_cast<int>(get_global_thread_index()));
  float values[kPackSize<T>];
  epilogue.compute_values(coordinates, values);
  store_pack(values, epilogue.output.get_element(coordinates));
}

template <typename T>
__global__ void resize_nearest(Tensor<T> input, Tensor<T> output) {
  wait_for_previous_kernel();
  if (get_global_thread_index() >= output.get_pack_count()) return;
  const Coordinates coordinates =
      output.get_pack_coordinates(static_cast<int>(get_global_thread_index()));
  Coordinates source_coordinates = coordinates;
  source_coordinates.y = static_cast<int>(int64_t{coordinates.y} * input.height / output.height);
  source_coordinates.x = static_cast<int>(int64_t{coordinates.x} * input.width / output.width);
  float values[kPackSize<T>];
  load_pack(input.get_element(source_coordinates), values);
  store_pack(values, output.get_element(coordinates));
}

template <typename T>
__global__ void concatenate_channels(Tensor<T> first, Tensor<T> second, Tensor<T> output) {
  if (get_global_thread_index() >= output.get_pack_count()) return;
  const Coordinates coordinates =
      output.get_pack_coordinates(static_cast<int>(get_global_thread_index()));
  const int pixel = coordinates.y * output.width + coordinates.x;
  const T *first_pixel = first.get_pixel(coordinates.image, pixel),
          *second_pixel = second.get_pixel(coordinates.image, pixel);
  float values[kPackSize<T>] = {};
  for (int i = 0; i < kPackSize<T>; ++i) {
    const int channel = coordinates.channel + i;
    if (channel >= output.channels) continue;
    values[i] = static_cast<float>(
        channel < first.channels ? first_pixel[channel] : second_pixel[channel - first.channels]);
  }
  store_pack(values, output.get_element(coordinates));
}

}  // namespace
}  // namespace adastep::cuda

using namespace adastep::cuda;

int adastep_cuda_apply_epilogue(adastep_address queue, const adastep_cuda_tensor* sums,
                                adastep_address bias, adastep_address residual,
                                float residual_scale, int relu, const adastep_cuda_tensor* output,
                                adastep_address statistics) {
  return dispatch_element_type(*output, [&](auto element) {
    using T = decltype(element);
    const Tensor<T> output_tensor(*output);
    const Epilogue<T> epilogue{Tensor<T>(*sums),
                               static_cast<const T*>(bias),
                               static_cast<const T*>(residual),
                               residual_scale,
                               relu != 0,
                               output_tensor};
    return statistics != nullptr
               ? launch_statistics(get_queue(queue), output_tensor, epilogue, statistics)
               : launch_kernel(
                     get_queue(queue), apply_epilogue<T>,
                     make_elementwise_grid(output_tensor.get_pack_count()).allow_dependent_launch(),
                     epilogue);
  });
}

int adastep_cuda_resize_nearest(adastep_address queue, const adastep_cuda_tensor* input,
                                const adastep_cuda_tensor* output) {
  return dispatch_element_type(*output, [&](auto element) {
    using T = decltype(element);
    const Tensor<T> output_tensor(*output);
    return launch_kernel(
        get_queue(queue), resize_nearest<T>,
        make_elementwise_grid(output_tensor.get_pack_count()).allow_dependent_launch(),
        Tensor<T>(*input), output_tensor);
  });
}

int adastep_cuda_concatenate_channels(adastep_address queue, const adastep_cuda_tensor* first,
                                      const adastep_cuda_tensor* second,
                                      const adastep_cuda_tensor* output) {
  return dispatch_element_type(*output, [&](auto element) {
    using T = decltype(element);
    const Tensor<T> output_tensor(*output);
    return launch_kernel(get_queue(queue), concatenate_channels<T>,
                         make_elementwise_grid(output_tensor.get_pack_count()), Tensor<T>(*first),
                         Tensor<T>(*second), output_tensor);
  });
}
