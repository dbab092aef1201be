// The kernels that validate a candidate for the autotuner.
//
// fill_random: values of about `magnitude`, whose mean differs by image and channel
// compare_tensors: max |actual - expected| and max |expected| of two float16 tensors, including
// padding
#include "tensor.cuh"

namespace adastep::cuda {
namespace {

// Hashes `seed` and `index` to a uniform value in [-1, 1).
__device__ float hash_to_uniform(int seed, int index) {
  uint64_t hash = (static_cast<uint64_t>(seed) << 32) + index + 1;
  for (int round = 0; round < 3; ++round) hash = (hash ^ hash >> 31) * 0x9e3779b97f4a7c15;
  return static_cast<float>(hash >> 40) * 0x1p-23f - 1.0f;
}

template <typename T>
__global__ void fill_random(Tensor<T> tensor, int seed, float magnitude) {
  if (get_global_thread_index() >= tensor.get_pack_count()) return;
  const int pack_index = static_cast<int>(get_global_thread_index());
  const Coordinates coordinates = tensor.get_pack_coordinates(pack_index);
  float values[kPackSize<T>] = {};
  for (int i = 0; i < kPackSize<T>; ++i) {
    const int channel = coordinates.channel + i;
    if (channel >= tensor.channels) continue;
    values[i] = magnitude * (hash_to_uniform(seed, pack_index * kPackSize<T> + i) +
                             hash_to_uniform(~seed, coordinates.image * tensor.stride + channel));
  }
  store_pack(values, tensor.get_element(coordinates));
}

// Returns the bits of |value|, whose unsigned order matches float order, with NaN greatest.
__device__ unsigned get_magnitude_bits(float value) { return __float_as_uint(value) & 0x7fffffffu; }

__global__ void compare_tensors(Tensor<__half> actual, Tensor<__half> expected, unsigned* maxima) {
  constexpr int N = kPackSize<__half>;
  unsigned max_bits[2] = {};
  for (int64_t pack_index = get_global_thread_index(); pack_index < actual.get_pack_count();
       pack_index += gridDim.x * kThreadsPerBlock) {
    float actual_values[N], expected_values[N];
    load_pack(actual.data + pack_index * N, actual_values);
    load_pack(expected.data + pack_index * N, expected_values);
    for (int i = 0; i < N; ++i) {
      max_bits[0] = max(max_bits[0], get_magnitude_bits(actual_values[i] - expected_values[i]));
      max_bits[1] = max(max_bits[1], get_magnitude_bits(expected_values[i]));
    }
  }
  for (int i = 0; i < 2; ++i) atomicMax(maxima + i, max_bits[i]);
}

}  // namespace
}  // namespace adastep::cuda

using namespace adastep::cuda;

int adastep_cuda_fill_random(adastep_address queue, const adastep_cuda_tensor* tensor, int seed,
                             float magnitude) {
  return dispatch_element_type(*tensor, [&](auto element) {
    using T = decltype(element);
    const Tensor<T> target(*tensor);
    return launch_kernel(get_queue(queue), fill_random<T>,
                         make_elementwise_grid(target.get_pack_count()), target, seed, magnitude);
  });
}

int adastep_cuda_compare_tensors(adastep_address queue, const adastep_cuda_tensor* actual,
                                 const adastep_cuda_tensor* expected, adastep_address maxima) {
  return launch_kernel(get_queue(queue), compare_tensors,
                       Grid{4 * get_queue(queue).multiprocessor_count}, Tensor<__half>(*actual),
                       Tensor<__half>(*expected), static_cast<unsigned*>(maxima));
}
