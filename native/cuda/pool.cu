// pool: the maximum or mean of each channel over a window, accumulated in float. Both propagate
// NaN. `window` is {height, width, stride, top padding, left padding}.
//
// Writes the output once, and relies on the cache for overlapping windows.
#include "tensor.cuh"

namespace adastep::cuda {
namespace {

struct Window {
  int height, width, stride, pad_top, pad_left;
};

template <typename T>
__global__ void pool_windows(Tensor<T> input, Window window, int pooling, Tensor<T> output) {
  if (get_global_thread_index() >= output.get_pack_count()) return;
  const Coordinates coordinates =
      output.get_pack_coordinates(static_cast<int>(get_global_thread_index()));
  const int top = coordinates.y * window.stride - window.pad_top,
            left = coordinates.x * window.stride - window.pad_left;
  float results[kPackSize<T>] = {};
  int valid_count = 0;
  for (int y = top; y < top + window.height; ++y) {
    for (int x = left; x < left + window.width; ++x) {
      if (y < 0 || y >= input.height || x < 0 || x >= input.width) continue;
      float values[kPackSize<T>];
      load_pack(input.get_element({coordinates.image, y, x, coordinates.channel}), values);
      for (int i = 0; i < kPackSize<T>; ++i) {
        if (pooling != ADASTEP_POOL_MAX) {
          results[i] += values[i];
        } else if (valid_count == 0 || values[i] > results[i] || values[i] != values[i]) {
          results[i] = values[i];
        }
      }
      ++valid_count;
    }
  }
  if (pooling != ADASTEP_POOL_MAX) {
    const int divisor = pooling == ADASTEP_POOL_MEAN ? window.height * window.width : valid_count;
    for (int i = 0; i < kPackSize<T>; ++i) results[i] /= static_cast<float>(divisor);
  }
  store_pack(results, output.get_element(coordinates));
}

}  // namespace
}  // namespace adastep::cuda

using namespace adastep::cuda;

int adastep_cuda_pool_windows(adastep_address queue, const adastep_cuda_tensor* input,
                              const int* window, int pooling, const adastep_cuda_tensor* output) {
  return dispatch_element_type(*output, [&](auto element) {
    using T = decltype(element);
    const Tensor<T> output_tensor(*output);
    return launch_kernel(get_queue(queue), pool_windows<T>,
                         make_elementwise_grid(output_tensor.get_pack_count()), Tensor<T>(*input),
                         Window{window[0], window[1], window[2], window[3], window[4]}, pooling,
                         output_tensor);
  });
}
