// output = project(attention(project(norm(input)))) + residual_scale residual, in one kernel on
// wgmma, for one head of 256 channels and at most 256 tokens. The statistics are as in
// convolution.cuh.
//
// With X the normalised image, output = softmax((X M + m) X') X W + b, where AttentionMerger in
// Java has computed M, m, W and b. X stays in shared memory as both keys and values, so the image
// is read once and written once.
//
// A block processes one image. Each of its two warpgroups computes the four products for 64 queries
// at a time, with each result as the next A operand in registers.
#include <hopper.cuh>

#include "attention.cuh"
#include "fused_block.cuh"

namespace adastep::cuda {
namespace {

constexpr int kChannelCount = 256;
constexpr int kMaxTokenCount = kChannelCount;
constexpr int kWarpTokens = 16;
constexpr int kSlabBytes =
    kChannelCount * kRowBytes;  // 64 channels of all tokens, or of all outputs
constexpr int kStageCount = 3;
constexpr int kWeightSlabCount = 8;  // of M, then of W; followed by m and b as floats
constexpr int kWeightCount = kWeightSlabCount * kSlabBytes / 2;

struct Storage {
  uint8_t image[4][kSlabBytes];
  uint8_t weights[kStageCount][kSlabBytes];
  uint64_t weight_full[kStageCount];
};

struct AttentionBlock {
  Tensor<__half> input, output;
  const __half* residual;
  float residual_scale;
  float score_scale;  // converts a score to a base-2 exponent
  const NormCoefficients* coefficients;
  const __half* weights;
  Sums* sums;
  int resident_block_count;
};

// Returns the output channel of `column` of W. A lane's sums are groups of 8 contiguous channels.
__device__ int get_output_channel(int column) {
  return column / 32 * 32 + column % 8 / 2 * 8 + column % 32 / 8 * 2 + column % 2;
}

// One thread packs one element of M or W.
__global__ void pack_projections(Layer query_projection, Layer output_projection, __half* packed) {
  const int index = static_cast<int>(get_global_thread_index());
  const int slab = index / (kSlabBytes / 2);
  const int unswizzled_index = static_cast<int>(swizzle_address(2 * index % kSlabBytes) / 2);
  const bool is_output = slab >= kWeightSlabCount / 2;
  const int row = is_output ? get_output_channel(unswizzled_index / 64) : unswizzled_index / 64;
  const int channel = slab % 4 * 64 + unswizzled_index % 64;
  const Layer layer = is_output ? output_projection : query_projection;
  packed[index] = static_cast<__half>(layer.load_weight(row, 0, 0, channel));
  if (channel == 0) {
    reinterpret_cast<float*>(packed + kWeightCount)[is_output * kChannelCount + row] =
        layer.load_bias(row);
  }
}

#if ADASTEP_HAS_WGMMA
// Writes the normalised image to shared memory, with zeros past the last token.
__device__ __forceinline__ void load_image(const AttentionBlock& block, Storage& shared) {
  constexpr int kLoadsInFlight = 32;
  const int lane = get_thread_index() % kWarpSize;
  const int first_token = get_thread_index() / kWarpSize;
  const __half* source = block.input.get_pixel(get_block_index(), first_token) + 8 * lane;
  uint4 vectors[kLoadsInFlight] = {};
#pragma unroll
  for (int i = 0; i < kLoadsInFlight; ++i) {
    if (first_token + 8 * i < block.input.get_pixel_count())
      vectors[i] = load_global(source + 8 * i * kChannelCount);
  }
  NormCoefficients coefficients[8];
  for (int i = 0; i < 8; ++i)
    coefficients[i] = block.coefficients[get_block_index() * kChannelCount + 8 * lane + i];
  const uint32_t target = swizzle_address(get_shared_address(shared.image[lane / 8]) +
                                          first_token * kRowBytes + lane % 8 * 16);
#pragma unroll
  for (int i = 0; i < kLoadsInFlight; ++i) {
    if (first_token + 8 * i < block.input.get_pixel_count())
      vectors[i] = normalise_vector<false>(vectors[i], coefficients);
    store_shared(target + 8 * i * kRowBytes, vectors[i]);
  }
  fence_async_proxy();
}

// Rounds `transform(value, index)` of each accumulator into the A operands of the next product.
template <typename Transform>
__device__ __forceinline__ void round_to_operands(const float (&values)[128],
                                                  uint32_t (&operands)[16][4],
                                                  Transform transform) {
#pragma unroll
  for (int i = 0; i < 64; ++i) {
    const float first_value = transform(values[2 * i], 2 * i);
    operands[i / 4][i % 4] = pack_fragment(first_value, transform(values[2 * i + 1], 2 * i + 1));
  }
}

// Adds the bias and the residual to a warp's 16 tokens, and stores them and their statistics.
__device__ __forceinline__ void store_output(const AttentionBlock& block,
                                             const float (&values)[128], const float* bias,
                                             int first_token) {
  const int lane = get_thread_index() % kWarpSize;
  const int token = first_token + lane / 4;
  const int offset =
      (get_block_index() * block.output.get_pixel_count() + token) * kChannelCount + lane % 4 * 8;
  uint4 residuals[8][2] = {};
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    if (block.residual != nullptr && token + i % 2 * 8 < block.output.get_pixel_count()) {
      residuals[i / 2][i % 2] =
          load_global(block.residual + offset + i % 2 * 8 * kChannelCount + i / 2 * 32);
    }
  }
#pragma unroll
  for (int channel_group = 0; channel_group < 8; ++channel_group) {
    float biases[8];
    load_pack(bias + 32 * channel_group + lane % 4 * 8, biases);
    Sums sums[8] = {};
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const uint4 residual = residuals[channel_group][h];
      const uint32_t pairs[4] = {residual.x, residual.y, residual.z, residual.w};
      float y[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        y[i] = fmaf(block.residual_scale, unpack_half(pairs[i / 2], i % 2),
                    values[16 * channel_group + i / 2 * 4 + 2 * h + i % 2] + biases[i]);
      }
      if (token + 8 * h < block.output.get_pixel_count()) {
        store_pack(y, block.output.data + offset + 8 * h * kChannelCount + 32 * channel_group);
        add_pixel<8>(y, {}, sums);
      }
    }
    // Each exchange halves a lane's channels, until lane 4 g + t has channel g of its group of 8.
#pragma unroll
    for (int exchange_count = 4; exchange_count > 0; exchange_count /= 2) {
      const bool is_upper = (lane & 4 * exchange_count) != 0;
#pragma unroll
      for (int i = 0; i < exchange_count; ++i) {
        const Sums retained_sums = is_upper ? sums[exchange_count + i] : sums[i];
        const Sums sent_sums = is_upper ? sums[i] : sums[exchange_count + i];
        sums[i] = {retained_sums.values +
                       __shfl_xor_sync(kFullWarpMask, sent_sums.values, 4 * exchange_count),
                   retained_sums.squares +
                       __shfl_xor_sync(kFullWarpMask, sent_sums.squares, 4 * exchange_count)};
      }
    }
    if (block.sums != nullptr && first_token < block.output.get_pixel_count()) {
      const int tile = get_block_index() * ceil_div(block.output.get_pixel_count(), kWarpTokens) +
                       first_token / kWarpTokens;
      block.sums[tile * kChannelCount + 32 * channel_group + lane % 4 * 8 + lane / 4] = sums[0];
    }
  }
}
#endif

__global__ void __launch_bounds__(kThreadsPerBlock, 1)
    compute_attention_block([[maybe_unused]] const __grid_constant__ AttentionBlock block) {
#if ADASTEP_HAS_WGMMA
  Storage& shared = get_shared_storage<Storage>();
  const int token_count = block.input.get_pixel_count();
  const int pass_count = ceil_div(token_count, 128);
  const int warp = __shfl_sync(kFullWarpMask, threadIdx.x / kWarpSize, 0);
  const int column = get_thread_index() % 4 * 2;
  const auto* biases = reinterpret_cast<const float*>(block.weights + kWeightCount);
  const uint64_t image_descriptor = make_descriptor(get_shared_address(shared.image));
  const auto load_weights = [&](int index) {
    if (index < pass_count * kWeightSlabCount && warp == 0 && elect_lane()) {
      uint64_t& barrier = shared.weight_full[index % kStageCount];
      expect_bytes(barrier, kSlabBytes);
      load_bytes_async(get_shared_address(shared.weights[index % kStageCount]),
                       block.weights + index % kWeightSlabCount * (kSlabBytes / 2), kSlabBytes,
                       barrier);
    }
  };
  if (threadIdx.x == 0) {
    for (uint64_t& barrier : shared.weight_full) initialize_barrier(barrier, 1);
    fence_async_proxy();
  }
  __syncthreads();
  for (int i = 0; i < kStageCount; ++i) load_weights(i);
  wait_for_previous_kernel();
  load_image(block, shared);
  if (const int next_image = get_block_index() + block.resident_block_count;
      next_image < block.input.image_count && get_thread_index() < token_count) {
    for (int i = 0; i < kChannelCount; i += 16)
      prefetch_to_l2(block.input.get_pixel(next_image, get_thread_index()) + i);
  }
  __syncthreads();

  float sums[128] = {};
  uint32_t operands[16][4];
  // Calls `multiply_channels(index of 16 channels, descriptor of their weights)` over four slabs.
  const auto multiply_by_weights = [&](int first_index, auto multiply_channels) {
#pragma unroll
    for (int slab = 0; slab < 4; ++slab) {
      const int index = first_index + slab;
      const uint64_t weights =
          make_descriptor(get_shared_address(shared.weights[index % kStageCount]));
      wait_for_phase(shared.weight_full[index % kStageCount], index / kStageCount);
      fence_wgmma();
#pragma unroll
      for (int k = 0; k < 4; ++k) multiply_channels(4 * slab + k, weights + 2 * k);
      commit_wgmma();
      if (slab == 1) {
        wait_for_wgmma<1>();
        __syncthreads();
        load_weights(first_index + kStageCount);
      }
    }
    wait_for_accumulators(sums);
  };
  // The last three slabs' stages are refilled once both warpgroups have finished reading them.
  const auto refill_stages = [&](int first_index) {
    __syncthreads();
    for (int i = 0; i < kStageCount; ++i) load_weights(first_index + i);
  };
  const auto get_channel_offset = [](int k) { return k / 4 * (kSlabBytes / 16) + k % 4 * 2; };

#pragma unroll 1
  for (int pass = 0; pass < pass_count; ++pass) {
    const int first_query = 128 * pass + warp / 4 * 64;
    multiply_by_weights(kWeightSlabCount * pass, [&](int k, uint64_t weights) {
      multiply_async(sums,
                     image_descriptor + first_query * (kRowBytes / 16) + get_channel_offset(k),
                     weights, k > 0);
    });
    round_to_operands(sums, operands, [&](float value, int i) {
      return value + biases[i / 4 * 8 + column + i % 2];
    });

    fence_wgmma();
#pragma unroll
    for (int k = 0; k < 16; ++k)
      multiply_async<false>(sums, operands[k], image_descriptor + get_channel_offset(k), k > 0);
    commit_wgmma();
    refill_stages(kWeightSlabCount * pass + 4);
    wait_for_accumulators(sums);
    if (token_count < kMaxTokenCount) {
#pragma unroll
      for (int i = 0; i < 128; ++i) {
        if (i / 4 * 8 + column + i % 2 >= token_count) sums[i] = -INFINITY;
      }
    }
    Softmax softmax[2];
#pragma unroll
    for (int i = 0; i < 128; ++i)
      softmax[i / 2 % 2].max_score = fmaxf(softmax[i / 2 % 2].max_score, sums[i]);
    for (Softmax& row : softmax) row.max_score = reduce_lane_max(row.max_score, 4);
    round_to_operands(sums, operands, [&](float score, int i) {
      return softmax[i / 2 % 2].compute_weight(score, block.score_scale);
    });

    const uint64_t value_descriptor =
        make_descriptor(get_shared_address(shared.image), 8 * kRowBytes, kSlabBytes);
    fence_wgmma();
#pragma unroll
    for (int k = 0; k < 16; ++k)
      multiply_async<true>(sums, operands[k], value_descriptor + k * kRowBytes, k > 0);
    commit_wgmma();
    const float inverse_sums[2] = {1.0f / reduce_lane_sum(softmax[0].weight_sum, 4),
                                   1.0f / reduce_lane_sum(softmax[1].weight_sum, 4)};
    wait_for_accumulators(sums);
    round_to_operands(sums, operands,
                      [&](float value, int i) { return value * inverse_sums[i / 2 % 2]; });

    multiply_by_weights(kWeightSlabCount * pass + 4, [&](int k, uint64_t weights) {
      multiply_async<false>(sums, operands[k], weights, k > 0);
    });
    refill_stages(kWeightSlabCount * (pass + 1));
    store_output(block, sums, biases + kChannelCount, first_query + warp % 4 * kWarpTokens);
  }
#endif
}

}  // namespace

BlockPlan plan_attention_block(const Queue& queue, const adastep_cuda_block_args& args) {
  const Tensor<__half> input(args.norm.first);
  const bool is_supported = queue.architecture == 90 && input.get_pixel_count() <= kMaxTokenCount &&
                            input.channels == kChannelCount &&
                            args.norm.output.channels == kChannelCount &&
                            args.output.channels == kChannelCount && args.norm.groups > 0 &&
                            args.norm.activation == ADASTEP_NO_ACTIVATION;
  return {is_supported ? ceil_div(input.get_pixel_count(), kWarpTokens) : 0,
          2 * kWeightCount + 8 * kChannelCount};
}

cudaError_t pack_attention_block(const Queue& queue, const adastep_cuda_block_args& args,
                                 const Layer& query_projection, const Layer& output_projection) {
  return launch_kernel(queue, pack_projections, make_elementwise_grid(kWeightCount),
                       query_projection, output_projection, static_cast<__half*>(args.weights));
}

cudaError_t launch_attention_block(const Queue& queue, const adastep_cuda_block_args& args) {
  const AttentionBlock block{Tensor<__half>(args.norm.first),
                             Tensor<__half>(args.output),
                             static_cast<const __half*>(args.residual),
                             args.residual_scale,
                             compute_score_scale(1 / std::sqrt(kChannelCount)),
                             static_cast<const NormCoefficients*>(args.coefficients),
                             static_cast<const __half*>(args.weights),
                             static_cast<Sums*>(args.sums),
                             queue.multiprocessor_count};
  return launch_kernel(
      queue, compute_attention_block,
      Grid{block.input.image_count, kThreadsPerBlock, sizeof(Storage)}.allow_dependent_launch(),
      block);
}

}  // namespace adastep::cuda
