// A group norm inside another kernel: computes per-channel coefficients from the inputs'
// statistics, and applies them and the activation to float16 values.
//
// A fused kernel's statistics are unshifted float sums of values and squares. For a mean of r
// standard deviations, the variance has a relative error of about r^2 2^-24. Float16 storage
// already causes an error of r 2^-11 standard deviations, so no pivot is needed.
#ifndef ADASTEP_CUDA_NORM_COEFFICIENTS_CUH_
#define ADASTEP_CUDA_NORM_COEFFICIENTS_CUH_

#include <tensor_core.cuh>

#include "group_norm.cuh"

namespace adastep::cuda {

struct InputStatistics {
  const Sums* sums;  // [image][tile][padded channel]
  int tile_count;    // 0 if `sums` holds one Moments for each image and padded channel
};

struct NormWithStatistics : Norm<__half> {
  InputStatistics first_statistics, second_statistics;
  int max_tile_count;  // at least 1

  explicit NormWithStatistics(const adastep_cuda_group_norm_args& args)
      : Norm<__half>(make_norm<__half>(args)),
        first_statistics{static_cast<const Sums*>(args.first_statistics), args.first_tile_count},
        second_statistics{static_cast<const Sums*>(args.second_statistics), args.second_tile_count},
        max_tile_count(std::max({args.first_tile_count, args.second_tile_count, 1})) {}

  __host__ __device__ bool is_present() const { return group_width > 0; }

  __device__ void prefetch_parameters() const {
    for (int i = 8 * get_thread_index(); i < 3 * output.channels; i += 8 * blockDim.x) {
      prefetch_to_l2(parameters + i);
    }
  }
};

struct ChannelState {
  Moments moments;  // with the bias
  Affine affine;
};

// All threads of the block write the `coefficients` of `channel_count` channels, which are complete
// groups from `first_channel`. `states` is shared memory for `channel_count` entries.
// `run_overlapped_work` is called once, while the first loads are in flight. The caller must
// synchronise before reading.
template <typename OverlappedWork>
__device__ __forceinline__ void compute_group_coefficients(const NormWithStatistics& norm,
                                                           int image, int first_channel,
                                                           int channel_count, ChannelState* states,
                                                           NormCoefficients* coefficients,
                                                           OverlappedWork run_overlapped_work) {
  constexpr int kLoadsInFlight = 8;
  const int thread_count = static_cast<int>(blockDim.x);
  // Up to 8 adjacent lanes share one channel's tiles.
  const int lane_bits = (2 * channel_count <= thread_count) + (4 * channel_count <= thread_count) +
                        (8 * channel_count <= thread_count);
  const int lane = get_thread_index() & ((1 << lane_bits) - 1);

#pragma unroll 1
  for (int start_index = 0; start_index < channel_count; start_index += thread_count >> lane_bits) {
    const int index = start_index + (get_thread_index() >> lane_bits);
    const int channel = first_channel + min(index, channel_count - 1);
    const bool is_first_input = channel < norm.first.channels;
    const InputStatistics input_statistics =
        is_first_input ? norm.first_statistics : norm.second_statistics;
    const int stride = norm.get_input_stride(channel);
    const int tile_count = max(input_statistics.tile_count, 1);
    const Sums* column = input_statistics.sums + int64_t{image} * tile_count * stride +
                         (is_first_input ? channel : channel - norm.first.channels);
    const Affine affine = norm.load_affine(image, channel);
    Sums total{};
#pragma unroll 1
    for (int first_tile = 0; first_tile < norm.max_tile_count;
         first_tile += kLoadsInFlight << lane_bits) {
      const auto get_tile = [&](int i) { return first_tile + lane + (i << lane_bits); };
      Sums partial_sums[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        partial_sums[i] = column[static_cast<unsigned>(min(get_tile(i), tile_count - 1) * stride)];
      }
      if (start_index + first_tile == 0) run_overlapped_work();
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const Sums partial_sum = get_tile(i) < tile_count ? partial_sums[i] : Sums{};
        total = {total.values + partial_sum.values, total.squares + partial_sum.squares};
      }
    }
#pragma unroll 1
    for (int bit = 0; bit < lane_bits; ++bit) {
      total = {total.values + __shfl_xor_sync(kFullWarpMask, total.values, 1 << bit),
               total.squares + __shfl_xor_sync(kFullWarpMask, total.squares, 1 << bit)};
    }
    const Moments channel_moments =
        input_statistics.tile_count == 0
            ? Moments{total.values, total.squares}
            : compute_moments(0.0f, total, norm.output.get_pixel_count());
    if (lane == 0 && index < channel_count)
      states[index] = {{channel_moments.mean + affine.bias, channel_moments.variance}, affine};
  }
  __syncthreads();
#pragma unroll 1
  for (int i = get_thread_index(); i < channel_count; i += thread_count) {
    const Moments group_moments =
        compute_group_moments(i, norm.group_width, [&](int j) { return states[j].moments; });
    coefficients[i] = compute_coefficients(states[i].affine, group_moments, norm.epsilon);
  }
}

// Returns float16 element `index` of `pair`.
__device__ inline float unpack_half(uint32_t pair, int index) {
  return static_cast<float>(__ushort_as_half(static_cast<uint16_t>(pair >> 16 * index)));
}

// Applies `coefficients` to 8 float16 values, then SiLU(2 h) = h + h tanh(h) if kSilu.
template <bool kSilu>
__device__ __forceinline__ uint4 normalise_vector(uint4 vector,
                                                  const NormCoefficients (&coefficients)[8]) {
  constexpr float kFactor = kSilu ? 0.5f : 1.0f;
  uint32_t words[4] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float pair[2];
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      const NormCoefficients channel_coefficients = coefficients[2 * i + j];
      const float h = fmaf(kFactor * channel_coefficients.slope, unpack_half(words[i], j),
                           kFactor * channel_coefficients.intercept);
      pair[j] = kSilu ? fmaf(h, approximate_tanh(h), h) : h;
    }
    words[i] = pack_fragment(pair[0], pair[1]);
  }
  return {words[0], words[1], words[2], words[3]};
}

// Writes coefficients[image][channel] for the channels of norm.output, excluding padding.
cudaError_t launch_coefficients(const Queue& queue, const NormWithStatistics& norm,
                                NormCoefficients* coefficients);

// The maximum group width of launch_coefficients.
constexpr int kMaxGroupWidth = 256;

}  // namespace adastep::cuda

#endif  // ADASTEP_CUDA_NORM_COEFFICIENTS_CUH_
