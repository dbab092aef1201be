// The fused convolution of convolution.cuh on mma.sync, for compute capability 8.0 and later.
//
// A block holds all channels of a tile 8 pixels wide in shared memory, with its halo, and
// normalises it in place. Weights are the A operand and are loaded from global memory directly to
// registers; the first ones are loaded while the previous kernel still runs. Pixels are the B
// operand, so all vertical taps reuse one loaded row. For a small batch, warps also divide the
// input channels, and their sums are reduced in shared memory.
#include <cuda_pipeline_primitives.h>

#include "convolution.cuh"

namespace adastep::cuda {
namespace {

constexpr int kTileWidth = 8;

// The maximum `warp_rows` for a small batch, where more warps per block reduce latency.
constexpr int kMaxLatencyRows = 4;

__host__ __device__ constexpr int get_max_thread_count(int warp_rows) {
  return warp_rows <= kMaxLatencyRows ? 512 : 192;
}

// Offsets in shared memory are in vectors of 16 bytes.
struct MmaPlan : Convolution {
  int row_warps, output_warps, input_warps;
  int tile_height, halo_height, column_tile_count, row_tile_count, channel_tile_count;
  int input_vector_count, shortcut_vector_count;  // per pixel, excluding bank padding
  int shortcut_offset, coefficients_offset, states_offset, shared_bytes;

  explicit MmaPlan(const adastep_cuda_block_args& args)
      : Convolution(args),
        row_warps(args.row_warps),
        output_warps(args.output_warps),
        input_warps(args.input_warps),
        tile_height(args.warp_rows * row_warps),
        halo_height((tile_height - 1) * args.stride + taps),
        column_tile_count(ceil_div(width, kTileWidth)),
        row_tile_count(ceil_div(height, tile_height)),
        channel_tile_count(ceil_div(output.channels, 16 * args.warp_fragments * output_warps)),
        input_vector_count(2 * layout.input_block_count),
        shortcut_vector_count(2 * (layout.step_count - layout.tap_step_count)) {
    const int halo_width = (kTileWidth - 1) * args.stride + taps;
    const int shortcut_pixel_count = shortcut_vector_count > 0 ? tile_height * kTileWidth : 0;
    const int normalised_channel_count =
        norm.is_present() && coefficients == nullptr ? norm.output.stride : 0;
    shortcut_offset = halo_height * halo_width * (input_vector_count + 1);
    coefficients_offset = shortcut_offset + shortcut_pixel_count * (shortcut_vector_count + 1);
    states_offset = coefficients_offset +
                    normalised_channel_count * static_cast<int>(sizeof(NormCoefficients)) / 16;
    const int partial_sum_count =
        input_warps > 1 ? args.warp_rows * args.warp_fragments * get_thread_count() : 0;
    shared_bytes = std::max(
        16 * states_offset + normalised_channel_count * static_cast<int>(sizeof(ChannelState)),
        16 * partial_sum_count);
  }

  int get_thread_count() const { return kWarpSize * row_warps * output_warps * input_warps; }

  __host__ __device__ int get_tile_count() const {
    return layout.parity_count * row_tile_count * row_warps * column_tile_count;
  }
};

// One thread's part of a tile of kWidth columns in shared memory: the same 8 channels of every
// `pixel_step`th pixel.
template <int kWidth>
struct TileSlice {
  uint4* column;
  const __half* source;  // of pixel 0 of the image, or null for channels that are only padding
  int channel, stride, pitch;
  int first_pixel, pixel_step, pixel_count;
  int top, left, height, width;

  // The channels of `second` start at `second_start`.
  __device__ TileSlice(uint4* tile, int vector_count, const Tensor<__half>& first,
                       const Tensor<__half>& second, int second_start, int image, int y, int x,
                       int row_count)
      : pitch(vector_count + 1),
        first_pixel(static_cast<int>(threadIdx.x / vector_count)),
        pixel_step(static_cast<int>(blockDim.x / vector_count)),
        pixel_count(first_pixel < pixel_step ? row_count * kWidth : 0),
        top(y),
        left(x),
        height(first.height),
        width(first.width) {
    const int vector = get_thread_index() - first_pixel * vector_count;
    const bool is_first = 8 * vector < second_start;
    const int offset = is_first ? 8 * vector : 8 * vector - second_start;
    column = tile + vector;
    channel = 8 * vector;
    stride = is_first ? first.stride : second.stride;
    source = offset < stride
                 ? (is_first ? first.data : second.data) + image * height * width * stride + offset
                 : nullptr;
  }

  // Calls `body(vector in the tile, pixel in the image or -1 for padding)`.
  template <typename Body>
  __device__ __forceinline__ void for_each_vector(Body body) const {
#pragma unroll 1
    for (unsigned pixel = first_pixel; pixel < static_cast<unsigned>(pixel_count);
         pixel += pixel_step) {
      const unsigned y = top + pixel / kWidth;
      const unsigned x = left + pixel % kWidth;
      const bool is_in_bounds = source != nullptr && y < static_cast<unsigned>(height) &&
                                x < static_cast<unsigned>(width);
      body(column[pixel * pitch], is_in_bounds ? static_cast<int>(y * width + x) : -1);
    }
  }

  __device__ __forceinline__ void start_copies() const {
    for_each_vector([&](uint4& vector, int pixel) {
      if (pixel >= 0) {
        __pipeline_memcpy_async(&vector, source + pixel * stride, 16);
      } else {
        vector = uint4{};
      }
    });
  }

  // Waits for the copies. `all_coefficients` are those of the image's `channel_count` channels.
  __device__ __forceinline__ void normalise_vectors(const NormCoefficients* all_coefficients,
                                                    int channel_count, int activation) const {
    NormCoefficients coefficients[8] = {};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (channel + i < channel_count) coefficients[i] = all_coefficients[channel + i];
    }
    __pipeline_wait_prior(0);
    if (activation == ADASTEP_SILU) {
      for_each_vector([&](uint4& vector, int pixel) {
        if (pixel >= 0) vector = normalise_vector<true>(vector, coefficients);
      });
    } else {
      for_each_vector([&](uint4& vector, int pixel) {
        if (pixel >= 0) vector = normalise_vector<false>(vector, coefficients);
      });
    }
  }
};

// sums[r] += weights[dy] pixels[r kStride + dy] for each vertical tap dy. `pixels` is this lane's
// address for ldmatrix in row 0, and `row_pitch` the vectors from one row to the next.
template <int kStride, int kRows, int kFragments, int kTaps>
__device__ __forceinline__ void multiply_column(const uint4 (&weights)[kTaps][kFragments],
                                                const uint4* pixels, int row_pitch,
                                                float (&sums)[kRows][kFragments][4]) {
  constexpr int kInputRows = (kRows - 1) * kStride + kTaps;
  const uint4* row_pair = pixels + threadIdx.x % kWarpSize / 16 * row_pitch;
#pragma unroll
  for (int first_row = 0; first_row < kInputRows; first_row += 2) {
    uint32_t b[4];
    const uint4* row = (first_row + 1 < kInputRows ? row_pair : pixels) + first_row * row_pitch;
    load_fragments<false>(reinterpret_cast<const __half*>(row), b);
#pragma unroll
    for (int i = 0; i < 2 * kTaps; ++i) {
      const int half = i / kTaps;
      const int dy = i % kTaps;
      const int top = first_row + half - dy;
      if (top < 0 || top % kStride != 0 || top / kStride >= kRows) continue;
#pragma unroll
      for (int f = 0; f < kFragments; ++f) {
        const uint4 a = weights[dy][f];
        multiply_add({a.x, a.y, a.z, a.w}, b[2 * half], b[2 * half + 1], sums[top / kStride][f]);
      }
    }
  }
}

// Reduces `sums` over the input warps, into the first `plan.row_warps * plan.output_warps` warps.
template <int kRows, int kFragments>
__device__ __forceinline__ void reduce_input_warps(const MmaPlan& plan,
                                                   float (&sums)[kRows][kFragments][4]) {
  using Float4 = Pack<float, 4>;
  constexpr int kAccumulatorCount = kRows * kFragments;
  Float4* partial_sums = reinterpret_cast<Float4*>(dynamic_shared_memory);
  Float4* thread_sums = partial_sums + threadIdx.x / kWarpSize * kAccumulatorCount * kWarpSize +
                        threadIdx.x % kWarpSize;
  const int total_count = plan.row_warps * plan.output_warps * kAccumulatorCount * kWarpSize;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kAccumulatorCount; ++i) {
    const float (&sum)[4] = sums[i / kFragments][i % kFragments];
    thread_sums[i * kWarpSize] = {sum[0], sum[1], sum[2], sum[3]};
  }
  __syncthreads();
  for (int i = get_thread_index(); i < total_count; i += static_cast<int>(blockDim.x)) {
    Float4 total{};
#pragma unroll 4
    for (int warp = 0; warp < plan.input_warps; ++warp) {
      const Float4 partial_sum = partial_sums[warp * total_count + i];
      for (int j = 0; j < 4; ++j) total.elements[j] += partial_sum.elements[j];
    }
    partial_sums[i] = total;
  }
  __syncthreads();
  if (get_thread_index() * kAccumulatorCount >= total_count) return;
#pragma unroll
  for (int i = 0; i < kAccumulatorCount; ++i) {
    load_pack(thread_sums[i * kWarpSize].elements, sums[i / kFragments][i % kFragments]);
  }
}

// Returns `index` modulo `dimension_size`, and stores the quotient in `index`.
[[maybe_unused]] __device__ inline int extract_coordinate(unsigned& index,
                                                          unsigned dimension_size) {
  const unsigned coordinate = index % dimension_size;
  index /= dimension_size;
  return static_cast<int>(coordinate);
}

template <int kRows, int kFragments, int kTaps, int kStride>
__global__ void __launch_bounds__(get_max_thread_count(kRows), kRows <= kMaxLatencyRows ? 1 : 2)
    compute_mma_convolution(const __grid_constant__ MmaPlan plan) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
  constexpr int kHaloWidth = (kTileWidth - 1) * kStride + kTaps;
  constexpr int kUpsampleFactor = kTaps == 2 ? 2 : 1;
  constexpr bool kHasShortcuts = kTaps == 3 && kStride == 1;
  const WeightLayout& layout = plan.layout;
  const NormWithStatistics& norm = plan.norm;
  const int lane = get_thread_index() % kWarpSize;
  unsigned warp = threadIdx.x / kWarpSize;
  const int output_warp = extract_coordinate(warp, plan.output_warps);
  const int row_warp = extract_coordinate(warp, plan.row_warps);
  const int input_warp = static_cast<int>(warp);
  unsigned block = blockIdx.x;
  const int channel_tile = extract_coordinate(block, plan.channel_tile_count);
  const int parity = extract_coordinate(block, kUpsampleFactor * kUpsampleFactor);
  const int column_tile = extract_coordinate(block, plan.column_tile_count);
  const int row_tile = extract_coordinate(block, plan.row_tile_count);
  const int image = static_cast<int>(block);
  const int top = row_tile * plan.tile_height;
  const int left = column_tile * kTileWidth;

  // 1. Load the data that is independent of the previous kernel. A warp past the last output
  // channel reloads the last fragments, and skips its stores.
  const int fragment = (channel_tile * plan.output_warps + output_warp) * kFragments;
  const int loaded_fragment = min(fragment, layout.output_tile_count - kFragments);
  const int fragment_pitch = layout.step_count * kWarpSize;
  const uint4* packed = reinterpret_cast<const uint4*>(plan.weights) +
                        (parity * layout.output_tile_count + loaded_fragment) * fragment_pitch +
                        lane;
  const auto load_weights = [&](int first_step, auto& target) {
#pragma unroll
    for (int i = 0; i < static_cast<int>(sizeof target / sizeof(uint4)); ++i) {
      target[i / kFragments][i % kFragments] =
          packed[i % kFragments * fragment_pitch + (first_step + i / kFragments) * kWarpSize];
    }
  };
  uint4 weights[kTaps][kTaps][kFragments] = {};
  if (input_warp < layout.input_block_count) {
#pragma unroll
    for (int dx = 0; dx < kTaps; ++dx) load_weights((input_warp * kTaps + dx) * kTaps, weights[dx]);
  }
  if constexpr (kRows <= kMaxLatencyRows) {
    const int loaded_step_count = min(plan.input_warps * kTaps * kTaps, layout.tap_step_count);
    for (int step = loaded_step_count + input_warp; step < layout.step_count;
         step += plan.input_warps) {
      prefetch_to_l2(packed + step * kWarpSize);
    }
    if (norm.is_present()) norm.prefetch_parameters();
  }
  const TileSlice<kHaloWidth> input(dynamic_shared_memory, plan.input_vector_count, norm.first,
                                    norm.second, norm.first.stride, image,
                                    top * kStride - plan.padding + parity / 2,
                                    left * kStride - plan.padding + parity % 2, plan.halo_height);
  const TileSlice<kTileWidth> shortcut(dynamic_shared_memory + plan.shortcut_offset,
                                       max(plan.shortcut_vector_count, 1), plan.shortcuts[0],
                                       plan.shortcuts[1], 16 * layout.shortcut_block_counts[0],
                                       image, top, left, plan.tile_height);
  // A lane has two adjacent channels of two adjacent pixels in each row and fragment.
  const int channel = 16 * fragment + lane / 4 * 2;
  const int y = top + row_warp * kRows;
  const int x = left + lane % 4 * 2;
  const int output_row_pitch = kUpsampleFactor * plan.output.width * plan.output.stride;
  const int output_offset =
      ((image * plan.output.height + kUpsampleFactor * y + parity / 2) * plan.output.width +
       kUpsampleFactor * x + parity % 2) *
          plan.output.stride +
      channel;
  const auto for_each_output = [&](auto body) {
#pragma unroll
    for (int i = 0; i < kRows * kFragments * 2; ++i) {
      const int r = i / (2 * kFragments), f = i / 2 % kFragments, j = i % 2;
      if (y + r < plan.height && x + j < plan.width && channel + 16 * f < plan.output.stride) {
        body(r, f, j,
             output_offset + r * output_row_pitch + j * kUpsampleFactor * plan.output.stride +
                 16 * f);
      }
    }
  };
  float bias[kFragments][2] = {};
  if (input_warp == 0) {
#pragma unroll
    for (int f = 0; f < kFragments; ++f)
      load_pack(plan.bias + 16 * (loaded_fragment + f) + lane / 4 * 2, bias[f]);
  }
  wait_for_previous_kernel();

  // 2. Start every load, and then normalise.
  uint32_t residuals[kRows][kFragments][2] = {};
  const auto start_loads = [&] {
    input.start_copies();
    if (kHasShortcuts && plan.shortcut_vector_count > 0) shortcut.start_copies();
    __pipeline_commit();
  };
  const NormCoefficients* coefficients =
      plan.coefficients == nullptr
          ? reinterpret_cast<NormCoefficients*>(dynamic_shared_memory + plan.coefficients_offset)
          : plan.coefficients + image * norm.output.stride;
  if (norm.is_present() && plan.coefficients == nullptr) {
    compute_group_coefficients(
        norm, image, 0, norm.output.channels,
        reinterpret_cast<ChannelState*>(dynamic_shared_memory + plan.states_offset),
        reinterpret_cast<NormCoefficients*>(dynamic_shared_memory + plan.coefficients_offset),
        start_loads);
    __syncthreads();
  } else {
    start_loads();
  }
  if (plan.residual != nullptr && input_warp == 0) {
    for_each_output([&](int r, int f, int j, int offset) {
      residuals[r][f][j] = *reinterpret_cast<const uint32_t*>(plan.residual + offset);
    });
  }
  if (norm.is_present())
    input.normalise_vectors(coefficients, norm.output.channels, norm.activation);
  __pipeline_wait_prior(0);
  __syncthreads();

  // 3. Multiply. After a column of taps is used, the next channel block's column is loaded.
  float sums[kRows][kFragments][4];
#pragma unroll
  for (int i = 0; i < kRows * kFragments * 4; ++i) {
    const int r = i / (4 * kFragments), f = i / 4 % kFragments, e = i % 4;
    sums[r][f][e] =
        fmaf(plan.residual_scale, unpack_half(residuals[r][f][e % 2], e / 2), bias[f][e / 2]);
  }
  const uint4* pixels = dynamic_shared_memory + lane / 8 % 2 +
                        (row_warp * kRows * kHaloWidth + lane % 8) * kStride * input.pitch;
#pragma unroll 1
  for (int block_index = input_warp; block_index < layout.input_block_count;
       block_index += plan.input_warps) {
    const int next_block = block_index + plan.input_warps;
#pragma unroll
    for (int dx = 0; dx < kTaps; ++dx) {
      multiply_column<kStride>(weights[dx], pixels + dx * input.pitch + 2 * block_index,
                               kHaloWidth * input.pitch, sums);
      if (next_block < layout.input_block_count)
        load_weights((next_block * kTaps + dx) * kTaps, weights[dx]);
    }
  }
  if constexpr (kHasShortcuts) {
    constexpr int kLoadsInFlight = 4;
    const int block_count = plan.shortcut_vector_count / 2;
    const int pitch = plan.shortcut_vector_count + 1;
    pixels = dynamic_shared_memory + plan.shortcut_offset + lane / 8 % 2 +
             (row_warp * kRows * kTileWidth + lane % 8) * pitch;
#pragma unroll 1
    for (int first_block = input_warp; first_block < block_count;
         first_block += kLoadsInFlight * plan.input_warps) {
      uint4 shortcut_weights[kLoadsInFlight][1][kFragments];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        load_weights(
            layout.tap_step_count + min(first_block + i * plan.input_warps, block_count - 1),
            shortcut_weights[i]);
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int block_index = first_block + i * plan.input_warps;
        if (block_index < block_count)
          multiply_column<1>(shortcut_weights[i], pixels + 2 * block_index, kTileWidth * pitch,
                             sums);
      }
    }
  }
  if (plan.input_warps > 1) reduce_input_warps(plan, sums);
  if (input_warp > 0) return;

  // 4. Store the output and its statistics.
  Sums channel_sums[kFragments][2] = {};
  for_each_output([&](int r, int f, int j, int offset) {
    const float pair[2] = {sums[r][f][j], sums[r][f][2 + j]};
    *reinterpret_cast<uint32_t*>(plan.output.data + offset) = pack_fragment(pair[0], pair[1]);
    add_pixel(pair, {0.0f, 0.0f}, channel_sums[f]);
  });
  if (plan.sums == nullptr) return;
  const int tile = ((parity * plan.row_tile_count + row_tile) * plan.row_warps + row_warp) *
                       plan.column_tile_count +
                   column_tile;
  Sums* target =
      plan.sums + (int64_t{image} * plan.get_tile_count() + tile) * plan.output.stride + channel;
#pragma unroll
  for (int i = 0; i < 2 * kFragments; ++i) {
    const Sums local_sums = channel_sums[i / 2][i % 2];
    const Sums total{reduce_lane_sum(local_sums.values, 4), reduce_lane_sum(local_sums.squares, 4)};
    if (lane % 4 == 0 && channel + i / 2 * 16 < plan.output.stride)
      target[i / 2 * 16 + i % 2] = total;
  }
#endif
}

using Kernel = void (*)(MmaPlan);

template <int kRows, int kFragments>
Kernel find_kernel_for_window(int taps, int stride) {
  if (stride == 2) return taps == 3 ? compute_mma_convolution<kRows, kFragments, 3, 2> : nullptr;
  if (taps == 1) return compute_mma_convolution<kRows, kFragments, 1, 1>;
  return taps == 2 ? compute_mma_convolution<kRows, kFragments, 2, 1>
                   : compute_mma_convolution<kRows, kFragments, 3, 1>;
}

// Returns null for a warp tile that is not compiled.
Kernel find_kernel(const adastep_cuda_block_args& args) {
  const auto has_warp_tile = [&](int row_count, int fragment_count) {
    return args.warp_rows == row_count && args.warp_fragments == fragment_count;
  };
  if (has_warp_tile(2, 1)) return find_kernel_for_window<2, 1>(args.taps, args.stride);
  if (has_warp_tile(4, 1)) return find_kernel_for_window<4, 1>(args.taps, args.stride);
  if (has_warp_tile(7, 2)) return find_kernel_for_window<7, 2>(args.taps, args.stride);
  if (has_warp_tile(8, 2)) return find_kernel_for_window<8, 2>(args.taps, args.stride);
  return has_warp_tile(8, 1) && args.taps == 3 && args.stride == 1
             ? compute_mma_convolution<8, 1, 3, 1>
             : nullptr;
}

}  // namespace

BlockPlan plan_mma_convolution(const Queue& queue, const adastep_cuda_block_args& args) {
  if (queue.architecture < 80 || find_kernel(args) == nullptr) return {};
  const MmaPlan plan(args);
  const bool is_within_limits =
      plan.get_thread_count() <= get_max_thread_count(args.warp_rows) &&
      std::max(plan.input_vector_count, plan.shortcut_vector_count) <= plan.get_thread_count() &&
      plan.shared_bytes <= queue.shared_bytes;
  return {is_within_limits ? plan.get_tile_count() : 0, plan.layout.get_byte_count()};
}

cudaError_t launch_mma_convolution(const Queue& queue, const adastep_cuda_block_args& args) {
  const MmaPlan plan(args);
  const Kernel kernel = find_kernel(args);
  if (args.warp_rows <= kMaxLatencyRows) {
    // Two kernels share a multiprocessor only if their shared memory carveouts are equal.
    ADASTEP_TRY(cudaSetDevice(queue.device));
    ADASTEP_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                     cudaSharedmemCarveoutMaxShared));
  }
  const Grid grid{int64_t{plan.output.image_count} * plan.row_tile_count * plan.column_tile_count *
                      plan.layout.parity_count * plan.channel_tile_count,
                  plan.get_thread_count(), plan.shared_bytes};
  return launch_kernel(queue, kernel, grid.allow_dependent_launch(), plan);
}

}  // namespace adastep::cuda
