// Loads of a pack's channels from rows that may be unpadded or start at any element.
#ifndef ADASTEP_CUDA_CHANNEL_LOADS_CUH_
#define ADASTEP_CUDA_CHANNEL_LOADS_CUH_

#include "tensor.cuh"

namespace adastep::cuda {

// Loads min(N, `remaining_count`) elements and zero-fills the other `values`. Uses 16-byte accesses
// if `source` is aligned and the pack is complete.
template <typename T, int N>
__device__ __forceinline__ void load_channels(const T* source, int remaining_count,
                                              float (&values)[N]) {
  if (remaining_count >= N && reinterpret_cast<uintptr_t>(source) % 16 == 0) {
#pragma unroll
    for (int first = 0; first < N; first += kPackSize<T>) {
      float pack[kPackSize<T>];
      load_pack(source + first, pack);
      for (int i = 0; i < kPackSize<T>; ++i) values[first + i] = pack[i];
    }
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i)
      values[i] = i < remaining_count ? static_cast<float>(source[i]) : 0.0f;
  }
}

// Loads the values of `rows` for `image`, starting at `channel`, of `channel_count` channels.
template <int N>
__device__ __forceinline__ void load_row(const adastep_cuda_rows& rows, int image, int channel,
                                         int channel_count, float (&values)[N]) {
  load_channels(static_cast<const float*>(rows.data) + image * rows.stride + channel,
                channel_count - channel, values);
}

// values = gate values + residual, for the pack at `channel` of `pixel`, a pixel index into the
// entire batch. `residual` has the shape of `tensor`.
template <typename T, int N>
__device__ __forceinline__ void add_gated_residual(const Tensor<T>& tensor,
                                                   const adastep_cuda_rows& gate,
                                                   adastep_address residual, int pixel, int channel,
                                                   float (&values)[N]) {
  float gates[N], residuals[N];
  load_row(gate, pixel / tensor.get_pixel_count(), channel, tensor.channels, gates);
  load_pack(static_cast<const T*>(residual) + pixel * tensor.stride + channel, residuals);
  for (int i = 0; i < N; ++i) values[i] = gates[i] * values[i] + residuals[i];
}

}  // namespace adastep::cuda

#endif  // ADASTEP_CUDA_CHANNEL_LOADS_CUH_
