// The stages of a group norm that follow the statistics, which group_norm.cu and the fused
// convolutions share.
#ifndef ADASTEP_CUDA_GROUP_NORM_CUH_
#define ADASTEP_CUDA_GROUP_NORM_CUH_

#include "common/activation.h"
#include "statistics.cuh"

namespace adastep::cuda {

// output = scale normalise(input + bias) + shift, for one channel of one image.
struct Affine {
  float bias, scale, shift;
};

template <typename T>
struct Norm {
  Tensor<T> first, second, output;
  int group_width;
  float epsilon;
  const float* parameters;
  const float* conditioning_values;
  int conditioning_stride, conditioning, activation;

  __device__ const T* get_input(int image, int channel) const {
    return channel < first.channels ? first.get_pixel(image, 0) + channel
                                    : second.get_pixel(image, 0) + (channel - first.channels);
  }

  __device__ int get_input_stride(int channel) const {
    return channel < first.channels ? first.stride : second.stride;
  }

  __device__ float load_conditioning(int image, int index) const {
    return conditioning_values[int64_t{image} * conditioning_stride + index];
  }

  // The total bias that is added to `channel` before normalisation.
  __device__ float load_bias(int image, int channel) const {
    const float input_bias = parameters[2 * output.channels + channel];
    return conditioning == ADASTEP_BIAS_CONDITIONING
               ? input_bias + load_conditioning(image, channel)
               : input_bias;
  }

  __device__ Moments add_bias(int image, int channel, Moments moments) const {
    return {moments.mean + load_bias(image, channel), moments.variance};
  }

  __device__ Affine load_affine(int image, int channel) const {
    Affine affine{load_bias(image, channel), parameters[channel],
                  parameters[output.channels + channel]};
    if (conditioning == ADASTEP_SCALE_SHIFT_CONDITIONING) {
      const float factor = 1.0f + load_conditioning(image, channel);
      affine.scale *= factor;
      affine.shift = affine.shift * factor + load_conditioning(image, output.channels + channel);
    }
    return affine;
  }
};

template <typename T>
Norm<T> make_norm(const adastep_cuda_group_norm_args& args) {
  return {Tensor<T>(args.first),
          Tensor<T>(args.second),
          Tensor<T>(args.output),
          args.groups == 0 ? 0 : args.output.channels / args.groups,
          args.epsilon,
          static_cast<const float*>(args.parameters),
          static_cast<const float*>(args.rows),
          args.row_width,
          args.conditioning,
          args.activation};
}

// output = activation(slope input + intercept)
struct alignas(8) NormCoefficients {
  float slope, intercept;
};

// Returns the moments of the group of `channel`. `get_moments` returns a channel's, with its bias.
template <typename GetMoments>
__device__ Moments compute_group_moments(int channel, int group_width, GetMoments get_moments) {
  const int first_channel =
      channel - static_cast<int>(static_cast<unsigned>(channel) % group_width);
  const float pivot = get_moments(first_channel).mean;
  Sums sums{};
#pragma unroll 4
  for (int i = 0; i < group_width; ++i) {
    const Moments channel_moments = get_moments(first_channel + i);
    const float deviation = channel_moments.mean - pivot;
    sums = {sums.values + deviation,
            sums.squares + fmaf(deviation, deviation, channel_moments.variance)};
  }
  return compute_moments(pivot, sums, group_width);
}

__device__ inline NormCoefficients compute_coefficients(Affine affine, Moments group_moments,
                                                        float epsilon) {
  // Rounding can make the variance slightly negative. This comparison propagates NaN.
  const float variance = group_moments.variance < 0.0f ? 0.0f : group_moments.variance;
  const float slope = affine.scale * rsqrtf(variance + epsilon);
  return {slope, affine.shift + slope * (affine.bias - group_moments.mean)};
}

// Loads kLoadsInFlight pixels before any store, which aliasing rules forbid the compiler to do.
template <int kLoadsInFlight, typename T, int N>
__device__ __forceinline__ void write_column(const Norm<T>& norm, const Column& column,
                                             const T* input, int stride,
                                             const NormCoefficients (&coefficients)[N],
                                             adastep_activation activation) {
  T* output = norm.output.get_pixel(column.image, 0) + column.channel;
#pragma unroll 1
  for (int first_pixel = column.begin; first_pixel < column.end;
       first_pixel += kLoadsInFlight * column.step) {
    Pack<T, N> packs[kLoadsInFlight];
#pragma unroll
    for (int j = 0; j < kLoadsInFlight; ++j) {
      const int pixel = min(first_pixel + j * column.step, column.end - 1);
      packs[j] = *reinterpret_cast<const Pack<T, N>*>(input + pixel * stride);
    }
#pragma unroll
    for (int j = 0; j < kLoadsInFlight; ++j) {
      const int pixel = first_pixel + j * column.step;
      if (pixel >= column.end) break;
      float values[N];
      for (int i = 0; i < N; ++i) {
        const float value = static_cast<float>(packs[j].elements[i]);
        values[i] =
            apply_activation(activation, coefficients[i].slope * value + coefficients[i].intercept);
      }
      store_pack(values, output + pixel * norm.output.stride);
    }
  }
}

template <int kLoadsInFlight, typename T, int N>
__device__ void apply_norm(const Norm<T>& norm, const Column& column, const T* input, int stride,
                           const NormCoefficients* column_coefficients) {
  NormCoefficients coefficients[N];
  for (int i = 0; i < N; ++i) coefficients[i] = column_coefficients[i];
  // The two common activations get specialised loops without a branch.
  const auto activation = static_cast<adastep_activation>(norm.activation);
  if (activation == ADASTEP_SILU) {
    write_column<kLoadsInFlight>(norm, column, input, stride, coefficients, ADASTEP_SILU);
  } else if (activation == ADASTEP_NO_ACTIVATION) {
    write_column<kLoadsInFlight>(norm, column, input, stride, coefficients, ADASTEP_NO_ACTIVATION);
  } else {
    write_column<1>(norm, column, input, stride, coefficients, activation);
  }
}

}  // namespace adastep::cuda

#endif  // ADASTEP_CUDA_GROUP_NORM_CUH_
