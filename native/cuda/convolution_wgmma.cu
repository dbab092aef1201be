// The fused convolution of convolution.cuh on wgmma, for large batches on compute capability 9.0.
//
// A persistent block computes tiles of 128 output channels by 256 pixels: 8 columns of kRowCount
// rows of kImageCount images, in the order (row, image, column). Weights are the A operand and
// pixels are B, so a thread holds two channels and their statistics need two shuffles. A step
// multiplies 64 input channels: one tap, which is a descriptor with a shifted start, or one block
// of a shortcut.
//
// One producer warpgroup loads 64 channels with their halo, normalises them and stores them in one
// of two stages. Two consumer warpgroups of 64 output channels each stream separate weights.
// Consumer 1 lags by kLagSteps steps, so that each consumer's epilogue overlaps the other's
// products.
#include <hopper.cuh>

#include "convolution.cuh"

namespace adastep::cuda {
namespace {

constexpr int kBlockThreads = 384;
constexpr int kStagingStep = 2;  // after this step, the previous tile's store is awaited
constexpr int kLagSteps = 3;     // of consumer 1, which overlap consumer 0's epilogue

int get_tile_height(int height) { return height % 32 == 0 ? 32 : height % 16 == 0 ? 16 : 8; }

struct WgmmaPlan : Convolution {
  TensorMap output_maps[4], residual_map, shortcut_maps[2];
  int tiles_per_image, channel_tile_count;
  int filter_tile_count;  // channel tiles of all parities
  int tile_count;
  int shortcut_step_count, shortcut_interval, first_shortcut_step;
  int ordered_step;  // consumer 1 starts this step only once consumer 0 has issued the whole tile

  explicit WgmmaPlan(const adastep_cuda_block_args& args)
      : Convolution(args),
        output_maps{},
        residual_map{},
        shortcut_maps{},
        tiles_per_image(height / get_tile_height(height) * (width / 8)),
        channel_tile_count(layout.output_tile_count / 2),
        filter_tile_count(channel_tile_count * layout.parity_count),
        tile_count(ceil_div(output.image_count, 32 / get_tile_height(height)) * tiles_per_image *
                   filter_tile_count),
        shortcut_step_count(layout.step_count - layout.tap_step_count),
        shortcut_interval((layout.step_count - 1 - kStagingStep) /
                          std::max(shortcut_step_count, 1)),
        first_shortcut_step(layout.step_count - 1 - shortcut_interval * (shortcut_step_count - 1)),
        // With one input stage for each tile, consumer 0 could advance two phases of tile_issued.
        ordered_step(layout.input_block_count > 1 ? layout.step_count - kLagSteps : -1) {}
};

template <int kImageCount>
struct Pipeline {
  static constexpr int kRowCount = 32 / kImageCount;
  static constexpr int kHaloWidth = 10;
  static constexpr int kWeightStages = kImageCount == 4 ? 3 : 4;
  static constexpr int kWeightBytes = 64 * kRowBytes;
  static constexpr int kStagingBytes = 256 * kRowBytes;

  // Indexed by consumer, except for the two input stages.
  struct Storage {
    uint8_t staging[2][kStagingBytes];  // in order: shortcut blocks, the residual, the output
    uint8_t weights[2][kWeightStages][kWeightBytes];
    uint8_t inputs[2][ceil_div((kRowCount + 2) * kImageCount * kHaloWidth, 8) * 8 * kRowBytes];
    uint64_t weight_full[2][kWeightStages], staging_full[2], input_full[2], input_empty[2];
    uint64_t tile_issued;
  };

#if ADASTEP_HAS_WGMMA
  struct Tile {
    int index_in_image, image, x, y;

    __device__ Tile(const WgmmaPlan& plan, unsigned index) {
      const unsigned pixel_tile = index / plan.filter_tile_count;
      const unsigned column_count = plan.width / 8;
      index_in_image = pixel_tile % plan.tiles_per_image;
      image = pixel_tile / plan.tiles_per_image * kImageCount;
      x = index_in_image % column_count * 8;
      y = index_in_image / column_count * kRowCount;
    }
  };

  // The grid is a multiple of filter_tile_count. A block cycles through the filter tiles for load
  // balance, because the last channel tile may have half the work.
  static __device__ int get_filter_tile(const WgmmaPlan& plan, unsigned round) {
    return (blockIdx.x + round) % plan.filter_tile_count;
  }

  struct Offset {
    int x, y;
  };

  // A thread holds 8 channels of one image: two rows of 10 pixels, and part of rows -1 and
  // kRowCount.
  static __device__ void produce_inputs(const WgmmaPlan& plan, Storage& shared) {
    constexpr int kRowStep = 16 / kImageCount;
    constexpr int kVectorCount = 20 + ceil_div(20, kRowStep);
    const NormWithStatistics& norm = plan.norm;
    const int chunk = threadIdx.x % 8;
    const int image_offset = threadIdx.x / 8 % kImageCount;
    const int first_row = threadIdx.x % 128 / 8 / kImageCount;
    const auto get_offset = [&](int i) -> Offset {
      if (i < 20) return {i % 10 - 1, first_row + i / 10 * kRowStep};
      const int halo_index = min(first_row + (i - 20) * kRowStep, 19);
      return halo_index < 10 ? Offset{halo_index - 1, -1} : Offset{halo_index - 11, kRowCount};
    };
    wait_for_previous_kernel();
    uint32_t input_count = 0;
    for (int index = blockIdx.x; index < plan.tile_count; index += gridDim.x) {
      const Tile tile(plan, index);
      const int image = tile.image + image_offset;
      const auto is_in_bounds = [&](int i) {
        if (i < 20) return i % 10 == 0 ? tile.x > 0 : i % 10 < 9 || tile.x + 8 < plan.width;
        const int x = tile.x + get_offset(i).x;
        const int y = tile.y + get_offset(i).y;
        return x >= 0 && x < plan.width && y >= 0 && y < plan.height;
      };
#pragma unroll 1
      for (int block = 0; block < plan.layout.input_block_count; ++block, ++input_count) {
        const int channel = 64 * block + 8 * chunk;
        uint4 vectors[kVectorCount] = {};
        if (image < plan.output.image_count && channel < norm.output.channels) {
          const int stride = norm.get_input_stride(channel);
          const __half* origin =
              norm.get_input(image, channel) + (tile.y * plan.width + tile.x) * stride;
          uint4 coefficient_pairs[4] = {};
          if (plan.coefficients != nullptr) {
            for (int i = 0; i < 4; ++i) {
              coefficient_pairs[i] =
                  load_global(plan.coefficients + image * norm.output.stride + channel + 2 * i);
            }
          }
#pragma unroll
          for (int i = 0; i < kVectorCount; ++i) {
            const auto [x, y] = get_offset(i);
            const __half* row = origin + y * plan.width * stride;
            if (is_in_bounds(i)) vectors[i] = load_global(row + int64_t{x} * stride);
          }
          // This branch also keeps the arithmetic after every load and before the wait.
          if (plan.coefficients != nullptr) {
            NormCoefficients coefficients[8];
            memcpy(coefficients, coefficient_pairs, sizeof coefficients);
#pragma unroll
            for (int i = 0; i < kVectorCount; ++i) {
              if (is_in_bounds(i)) vectors[i] = normalise_vector<true>(vectors[i], coefficients);
            }
          }
        }
        const uint32_t stage = input_count % 2;
        const uint32_t target = get_shared_address(shared.inputs[stage]) + chunk * 16;
        wait_for_phase(shared.input_empty[stage], input_count / 2 - 1);
#pragma unroll
        for (int i = 0; i < kVectorCount; ++i) {
          const auto [x, y] = get_offset(i);
          const int pixel = ((y + 1) * kImageCount + image_offset) * kHaloWidth + x + 1;
          store_shared(swizzle_address(target + pixel * kRowBytes), vectors[i]);
        }
        fence_async_proxy();
        signal_barrier(shared.input_full[stage]);
      }
    }
  }

  // Transposes the accumulators into the staging buffer, which holds the residual if kHasResidual.
  template <bool kHasResidual>
  static __device__ __forceinline__ void stage_output(const float (&accumulators)[128],
                                                      float residual_scale, const float (&bias)[2],
                                                      uint32_t row_address,
                                                      Sums (&sums)[kImageCount][2]) {
    uint32_t residuals[2][4];
    if (kHasResidual) load_matrices_transposed(row_address, residuals[0]);
#pragma unroll
    for (int i = 0; i < 16; ++i, row_address += 16 * kRowBytes) {
      if (kHasResidual && i < 15)
        load_matrices_transposed(row_address + 16 * kRowBytes, residuals[1 - i % 2]);
      uint32_t fragments[4];
#pragma unroll
      for (int m = 0; m < 4; ++m) {
        Sums& sum = sums[(2 * i + m / 2) % kImageCount][m % 2];
        float y[2];
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          y[j] = accumulators[8 * i + 2 * m + j] + bias[m % 2];
          if (kHasResidual) y[j] = fmaf(residual_scale, unpack_half(residuals[i % 2][m], j), y[j]);
          sum = {sum.values + y[j], fmaf(y[j], y[j], sum.squares)};
        }
        fragments[m] = pack_fragment(y[0], y[1]);
      }
      store_matrices_transposed(row_address, fragments);
    }
  }

  static __device__ void consume_tiles(const WgmmaPlan& plan, Storage& shared, int consumer) {
    const WeightLayout& layout = plan.layout;
    const int lane = threadIdx.x % kWarpSize;
    const int warp = __shfl_sync(kFullWarpMask, threadIdx.x / kWarpSize % 4, 0);
    const uint32_t staging = get_shared_address(shared.staging[consumer]);
    const uint32_t round_count = (plan.tile_count - 1 - blockIdx.x) / gridDim.x + 1;
    const auto is_shortcut_step = [&](int step, int shortcut_block) {
      return shortcut_block < plan.shortcut_step_count &&
             step == plan.first_shortcut_step + shortcut_block * plan.shortcut_interval;
    };
    const auto get_first_matrix = [&](uint32_t round) {
      return (2 * get_filter_tile(plan, round) + consumer) * layout.step_count;
    };
    uint32_t load_count = 0, load_round = 0;
    int load_step = 0, load_shortcut = 0, first_matrix = get_first_matrix(0);
    const auto load_next_weights = [&] {
      const bool is_shortcut = is_shortcut_step(load_step, load_shortcut);
      const int matrix = first_matrix + (is_shortcut ? layout.tap_step_count + load_shortcut++
                                                     : load_step - load_shortcut);
      const uint32_t stage = load_count++ % kWeightStages;
      if (load_round < round_count && warp == 0 && elect_lane()) {
        expect_bytes(shared.weight_full[consumer][stage], kWeightBytes);
        load_bytes_async(get_shared_address(shared.weights[consumer][stage]),
                         plan.weights + matrix * (kWeightBytes / 2), kWeightBytes,
                         shared.weight_full[consumer][stage]);
      }
      if (++load_step == layout.step_count) {
        load_step = load_shortcut = 0;
        first_matrix = get_first_matrix(++load_round);
      }
    };
    for (int i = 0; i < kWeightStages; ++i) load_next_weights();
    wait_for_previous_kernel();

    uint32_t weight_count = 0, input_count = 0, staging_count = 0;
    float accumulators[128] = {};
    for (uint32_t round = 0; round < round_count; ++round) {
      const Tile tile(plan, blockIdx.x + round * gridDim.x);
      const int parity = get_filter_tile(plan, round) / plan.channel_tile_count;
      const int first_channel =
          get_filter_tile(plan, round) % plan.channel_tile_count * 128 + 64 * consumer;
      const int channel = first_channel + 16 * warp + lane / 4;
      // A consumer past the last output channel still signals the barriers, but skips the products.
      const bool has_outputs = first_channel < plan.output.channels;
      const float bias[2] = {plan.bias[channel], plan.bias[channel + 8]};
      int shortcut_block = 0, dx = 0, dy = 0, remaining_channels = plan.norm.output.channels;
      bool input_finished = false, staging_finished = false;
      const auto load_staging = [&](const TensorMap& map, int offset) {
        uint64_t& barrier = shared.staging_full[consumer];
        expect_bytes(barrier, kStagingBytes);
        load_box_async(staging, map, {offset, tile.x, tile.image, tile.y}, barrier);
      };
      // Releases or refills the buffers that the previous step read.
      const auto retire_step = [&] {
        synchronize_warpgroup(1 + consumer);
        load_next_weights();
        if (input_finished && warp == 2 && elect_lane()) {
          signal_barrier(shared.input_empty[(input_count - 1) % 2]);
        }
        if (staging_finished && warp == 1 && elect_lane()) {
          wait_for_store_reads();
          const int shortcut_input = shortcut_block >= layout.shortcut_block_counts[0];
          if (shortcut_block < plan.shortcut_step_count) {
            load_staging(plan.shortcut_maps[shortcut_input],
                         64 * (shortcut_block - shortcut_input * layout.shortcut_block_counts[0]));
          } else if (plan.residual != nullptr && has_outputs) {
            load_staging(plan.residual_map, first_channel);
          }
        }
      };
#pragma unroll 1
      for (int step = 0; step < layout.step_count; ++step, ++weight_count) {
        const bool is_shortcut = is_shortcut_step(step, shortcut_block);
        uint64_t pixel_descriptor = make_descriptor(staging);
        if (is_shortcut) {
          wait_for_phase(shared.staging_full[consumer], staging_count++);
        } else {
          if (dx + dy == 0) wait_for_phase(shared.input_full[input_count % 2], input_count / 2);
          const int shift =
              ((dy + parity / 2) * kImageCount * kHaloWidth + dx + parity % 2) * kRowBytes;
          pixel_descriptor = make_descriptor(
              get_shared_address(shared.inputs[input_count % 2]) + shift, kHaloWidth * kRowBytes);
        }
        if (consumer == 1 && step == plan.ordered_step) wait_for_phase(shared.tile_issued, round);
        const uint32_t stage = weight_count % kWeightStages;
        const uint64_t weight_descriptor =
            make_descriptor(get_shared_address(shared.weights[consumer][stage]));
        wait_for_phase(shared.weight_full[consumer][stage], weight_count / kWeightStages);
        const int product_count = !has_outputs ? 0 : is_shortcut || remaining_channels > 32 ? 4 : 2;
        if (product_count == 4) {
          multiply_step<4>(accumulators, weight_descriptor, pixel_descriptor, step > 0);
        } else if (product_count == 2) {
          multiply_step<2>(accumulators, weight_descriptor, pixel_descriptor, step > 0);
        }
        if (step > 0) retire_step();
        staging_finished = is_shortcut || step == kStagingStep;
        input_finished = false;
        if (is_shortcut) {
          ++shortcut_block;
        } else if (++dx == plan.taps) {
          dx = 0;
          input_finished = ++dy == plan.taps;
          if (input_finished) dy = 0, remaining_channels -= 64, ++input_count;
        }
      }
      if (consumer == 0 && lane == 0) signal_barrier(shared.tile_issued);
      wait_for_accumulators(accumulators);
      retire_step();
      if (!has_outputs) continue;

      const uint32_t row_address = swizzle_address(
          staging + (lane / 16 * 8 + lane % 8) * kRowBytes + 32 * warp + lane / 8 % 2 * 16);
      Sums sums[kImageCount][2] = {};
      if (plan.residual != nullptr) {
        wait_for_phase(shared.staging_full[consumer], staging_count++);
        stage_output<true>(accumulators, plan.residual_scale, bias, row_address, sums);
      } else {
        stage_output<false>(accumulators, 0.0f, bias, row_address, sums);
      }
      fence_async_proxy();
      synchronize_warpgroup(1 + consumer);
      if (warp == 1 && elect_lane()) {
        store_box_async(plan.output_maps[parity], {first_channel, tile.x, tile.image, tile.y},
                        staging);
      }
#pragma unroll
      for (int i = 0; i < 2 * kImageCount; ++i) {
        const Sums local_sums = sums[i / 2][i % 2];
        const Sums total{reduce_lane_sum(local_sums.values, 4),
                         reduce_lane_sum(local_sums.squares, 4)};
        const int image = tile.image + i / 2;
        const int sum_channel = channel + i % 2 * 8;
        const int sum_row =
            (image * layout.parity_count + parity) * plan.tiles_per_image + tile.index_in_image;
        if (plan.sums != nullptr && lane % 4 == 0 && image < plan.output.image_count &&
            sum_channel < plan.output.stride) {
          plan.sums[sum_row * plan.output.stride + sum_channel] = total;
        }
      }
    }
    wait_for_store_reads();
  }

  // Starts one step's products of 16 channels each, and waits for the previous step's.
  template <int kProductCount>
  static __device__ __forceinline__ void multiply_step(float (&accumulators)[128],
                                                       uint64_t weight_descriptor,
                                                       uint64_t pixel_descriptor, bool accumulate) {
    fence_wgmma();
#pragma unroll
    for (int k = 0; k < kProductCount; ++k) {
      multiply_async(accumulators, weight_descriptor + 2 * k, pixel_descriptor + 2 * k,
                     accumulate || k > 0);
    }
    commit_wgmma();
    wait_for_wgmma<1>();
  }
#endif
};

// Warpgroups 0 and 1 are the consumers, and 2 is the producer. A fourth would limit ptxas to 128
// registers, fewer than m64n256 requires.
template <int kImageCount>
__global__ void __launch_bounds__(kBlockThreads, 1)
    compute_wgmma_convolution([[maybe_unused]] const __grid_constant__ WgmmaPlan plan) {
#if ADASTEP_HAS_WGMMA
  auto& shared = get_shared_storage<typename Pipeline<kImageCount>::Storage>();
  if (threadIdx.x == 0) {
    for (int i = 0; i < 2; ++i) {
      for (uint64_t& barrier : shared.weight_full[i]) initialize_barrier(barrier, 1);
      initialize_barrier(shared.staging_full[i], 1);
      initialize_barrier(shared.input_full[i], 128);
      initialize_barrier(shared.input_empty[i], 2);
    }
    initialize_barrier(shared.tile_issued, 4);
    fence_async_proxy();
  }
  __syncthreads();
  const int warpgroup = __shfl_sync(kFullWarpMask, threadIdx.x / 128, 0);  // marks it as uniform
  if (warpgroup < 2) {
    Pipeline<kImageCount>::consume_tiles(plan, shared, warpgroup);
  } else {
    Pipeline<kImageCount>::produce_inputs(plan, shared);
  }
#endif
}

// Maps every `pixel_step`th row and column of the tensor that starts at `data`. Dimensions are
// (channel, x, image, y), so that a box has the pixel order of a tile.
bool encode_map(TensorMap& map, const WgmmaPlan& plan, const __half* data, int stride,
                int pixel_step) {
  const uint64_t channels = stride, width = plan.width, height = plan.height,
                 image_count = plan.output.image_count;
  const uint64_t pixel_bytes = 2 * channels * pixel_step;
  const uint64_t row_bytes = pixel_bytes * width * pixel_step;
  const uint32_t tile_height = get_tile_height(plan.height);
  return data == nullptr || encode_tensor_map(map, data, {channels, width, image_count, height},
                                              {pixel_bytes, row_bytes * height, row_bytes},
                                              {64, 8, 32 / tile_height, tile_height});
}

template <int kImageCount>
cudaError_t launch_pipeline(const Queue& queue, const WgmmaPlan& plan) {
  const int block_count =
      queue.multiprocessor_count - queue.multiprocessor_count % plan.filter_tile_count;
  const Grid grid{std::min(plan.tile_count, block_count), kBlockThreads,
                  sizeof(typename Pipeline<kImageCount>::Storage)};
  return launch_kernel(queue, compute_wgmma_convolution<kImageCount>, grid.allow_dependent_launch(),
                       plan);
}

}  // namespace

BlockPlan plan_wgmma_convolution(const Queue& queue, const adastep_cuda_block_args& args) {
  const WgmmaPlan plan(args);
  const bool is_norm_supported = !plan.norm.is_present() || plan.norm.activation == ADASTEP_SILU;
  const bool is_supported = queue.architecture == 90 && args.taps > 1 && args.stride == 1 &&
                            is_norm_supported &&
                            (plan.height | plan.width | plan.norm.output.channels) % 8 == 0 &&
                            (plan.shortcut_step_count == 0 || plan.shortcut_interval >= 2) &&
                            (args.taps == 3 || args.residual_scale == 0.0f) &&
                            plan.filter_tile_count <= queue.multiprocessor_count;
  return {is_supported ? plan.tiles_per_image * plan.layout.parity_count : 0,
          plan.layout.get_byte_count()};
}

cudaError_t launch_wgmma_convolution(const Queue& queue, const adastep_cuda_block_args& args) {
  ADASTEP_TRY(cudaSetDevice(queue.device));
  WgmmaPlan plan(args);
  const Tensor<__half>& output = plan.output;
  bool is_encoded = encode_map(plan.residual_map, plan, plan.residual, output.stride, 1);
  for (int i = 0; i < 2; ++i) {
    is_encoded &= encode_map(plan.shortcut_maps[i], plan, plan.shortcuts[i].data,
                             plan.shortcuts[i].stride, 1);
  }
  for (int parity = 0; parity < plan.layout.parity_count; ++parity) {
    const __half* first_pixel =
        output.data + (parity / 2 * output.width + parity % 2) * output.stride;
    is_encoded &= encode_map(plan.output_maps[parity], plan, first_pixel, output.stride,
                             output.width / plan.width);
  }
  if (!is_encoded) return cudaErrorInvalidValue;
  const int tile_height = get_tile_height(plan.height);
  return tile_height == 32   ? launch_pipeline<1>(queue, plan)
         : tile_height == 16 ? launch_pipeline<2>(queue, plan)
                             : launch_pipeline<4>(queue, plan);
}

}  // namespace adastep::cuda
