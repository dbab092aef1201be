// A network's tensors on the device, and 16-byte loads and stores.
#ifndef ADASTEP_CUDA_TENSOR_CUH_
#define ADASTEP_CUDA_TENSOR_CUH_

#include <cuda_fp16.h>

#include "launch.cuh"

namespace adastep::cuda {

__host__ __device__ constexpr int pad_channels(int channels) {
  return ceil_div(channels, ADASTEP_CHANNEL_MULTIPLE) * ADASTEP_CHANNEL_MULTIPLE;
}

// The number of elements in a 16-byte access.
template <typename T>
constexpr int kPackSize = 16 / static_cast<int>(sizeof(T));

template <typename T, int N = kPackSize<T>>
struct alignas(sizeof(T) * N) Pack {
  T elements[N];
};

template <typename T, int N>
__device__ inline void load_pack(const T* source, float (&values)[N]) {
  const Pack<T, N> pack = *reinterpret_cast<const Pack<T, N>*>(source);
  for (int i = 0; i < N; ++i) values[i] = static_cast<float>(pack.elements[i]);
}

// For global memory only. A value outside the range of T becomes infinite, which exposes overflow.
template <typename T, int N>
__device__ inline void store_pack(const float (&values)[N], T* target) {
  Pack<T, N> pack;
  for (int i = 0; i < N; ++i) pack.elements[i] = static_cast<T>(values[i]);
  if constexpr (sizeof pack == sizeof(uint4)) {
    // nvcc 13.0 splits an assignment into 4-byte stores, regardless of the type's alignment.
    uint4 words;
    memcpy(&words, &pack, sizeof words);
    __stwb(reinterpret_cast<uint4*>(target), words);
  } else {
    *reinterpret_cast<Pack<T, N>*>(target) = pack;
  }
}

struct Coordinates {
  int image, y, x, channel;
};

template <typename T>
struct Tensor {
  T* data;
  int image_count, height, width, channels;
  int stride;  // elements from one pixel to the next

  explicit Tensor(const adastep_cuda_tensor& tensor)
      : data(static_cast<T*>(tensor.data)),
        image_count(tensor.images),
        height(tensor.height),
        width(tensor.width),
        channels(tensor.channels),
        stride(pad_channels(tensor.channels)) {}

  __host__ __device__ int get_pixel_count() const { return height * width; }

  __host__ __device__ int get_pack_count() const {
    return image_count * get_pixel_count() * (stride / kPackSize<T>);
  }

  __device__ T* get_pixel(int image, int pixel_index) const {
    return data + (image * get_pixel_count() + pixel_index) * stride;
  }

  __device__ T* get_element(Coordinates coordinates) const {
    return get_pixel(coordinates.image, coordinates.y * width + coordinates.x) +
           coordinates.channel;
  }

  __device__ Coordinates get_pack_coordinates(int pack_index) const {
    const int pixel_index = pack_index / (stride / kPackSize<T>);
    const int row = pixel_index / width;
    return {row / height, row % height, pixel_index % width,
            pack_index * kPackSize<T> - pixel_index * stride};
  }
};

// Returns a grid with one block for each pixel of `tensor`, and one thread for each of the pixel's
// packs, up to kThreadsPerBlock.
template <typename T>
Grid make_pixel_grid(const Tensor<T>& tensor) {
  const int thread_count = ceil_div(tensor.stride / kPackSize<T>, kWarpSize) * kWarpSize;
  return {tensor.image_count * tensor.get_pixel_count(),
          thread_count < kThreadsPerBlock ? thread_count : kThreadsPerBlock};
}

// Calls `body` with a value of `tensor`'s element type.
template <typename Body>
auto dispatch_element_type(const adastep_cuda_tensor& tensor, Body body) {
  return tensor.element_bytes == 2 ? body(__half{}) : body(float{});
}

}  // namespace adastep::cuda

#endif  // ADASTEP_CUDA_TENSOR_CUH_
