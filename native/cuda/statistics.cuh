// Each channel's mean and variance over each image, for a group norm.
//
// A block processes a slab: a contiguous range of channels. Each thread processes one column of N
// channels and strides over the pixels. It sums deviations from the channel's first pixel, which
// avoids cancellation for a large mean. The statistics are independent of biases and groups, so two
// norms of one tensor can share them.
#ifndef ADASTEP_CUDA_STATISTICS_CUH_
#define ADASTEP_CUDA_STATISTICS_CUH_

#include <algorithm>

#include "tensor.cuh"

namespace adastep::cuda {

constexpr int kMaxColumns = 8;
constexpr int kMinChunkPixels = 128;

// The partition of an image into slabs of channels and chunks of pixels.
struct Tiling {
  int slab_width, slab_count;
  int column_count;  // threads across a slab; a power of two, for the shuffle reduction
  int chunk_pixels, chunk_count;
};

// The channels and pixels of one thread.
struct Column {
  int image, chunk, slab_start;
  int channel;
  int begin, end, step;  // of pixels

  __device__ Column(Tiling tiling, int column_width, int pixel_count) {
    const int tile = get_block_index() / tiling.slab_count;
    const int offset = get_thread_index() % tiling.column_count * column_width;
    image = tile / tiling.chunk_count;
    chunk = tile % tiling.chunk_count;
    slab_start = get_block_index() % tiling.slab_count * tiling.slab_width;
    channel = slab_start + offset;
    begin = chunk * tiling.chunk_pixels + get_thread_index() / tiling.column_count;
    end = min(pixel_count, (chunk + 1) * tiling.chunk_pixels);
    step = static_cast<int>(blockDim.x) / tiling.column_count;
  }
};

struct alignas(8) Sums {
  float values, squares;
};

struct alignas(8) Moments {
  float mean, variance;
};

template <int N>
__device__ void add_pixel(const float (&values)[N], const float (&pivots)[N], Sums (&sums)[N]) {
  for (int i = 0; i < N; ++i) {
    const float deviation = values[i] - pivots[i];
    sums[i].values += deviation;
    sums[i].squares += deviation * deviation;
  }
}

// Reduces `sums` over the block, and calls `consume_total(channel in the slab, total)` for each
// channel.
template <int N, typename Consumer>
__device__ void reduce_columns(Tiling tiling, Sums (&sums)[N], Consumer consume_total) {
  __shared__ Sums warp_sums[kThreadsPerBlock / kWarpSize][kMaxColumns * N];
  for (int lane_mask = kWarpSize / 2; lane_mask >= tiling.column_count; lane_mask /= 2) {
    for (Sums& sum : sums) {
      sum.values += __shfl_xor_sync(kFullWarpMask, sum.values, lane_mask);
      sum.squares += __shfl_xor_sync(kFullWarpMask, sum.squares, lane_mask);
    }
  }
  const int lane = get_thread_index() % kWarpSize;
  if (lane < tiling.column_count) {
    for (int i = 0; i < N; ++i) warp_sums[get_thread_index() / kWarpSize][lane * N + i] = sums[i];
  }
  __syncthreads();
  const int thread_count = static_cast<int>(blockDim.x);
  for (int channel = get_thread_index(); channel < tiling.slab_width; channel += thread_count) {
    Sums total{};
    for (int warp = 0; warp < thread_count / kWarpSize; ++warp) {
      total.values += warp_sums[warp][channel].values;
      total.squares += warp_sums[warp][channel].squares;
    }
    consume_total(channel, total);
  }
}

__device__ inline Moments compute_moments(float pivot, Sums sums, int pixel_count) {
  const float inverse_count = 1.0f / static_cast<float>(pixel_count);
  const float deviation = sums.values * inverse_count;
  return {pivot + deviation, sums.squares * inverse_count - deviation * deviation};
}

// Returns a tiling with N channels per column and `chunk_pixels` pixels per chunk.
template <int N, typename T>
Tiling make_chunked_tiling(const Tensor<T>& tensor, int chunk_pixels) {
  return {kMaxColumns * N, ceil_div(tensor.stride, kMaxColumns * N), kMaxColumns, chunk_pixels,
          ceil_div(tensor.get_pixel_count(), chunk_pixels)};
}

inline Grid make_tiling_grid(Tiling tiling, int image_count) {
  return {int64_t{image_count} * tiling.chunk_count * tiling.slab_count};
}

// At most 64 chunks per image, or up to 256 if each still has 1,024 pixels: one large image must
// occupy the GPU by itself.
inline int get_max_chunk_count(int pixel_count) {
  return std::min(std::clamp(pixel_count / 1024, 64, 256), ceil_div(pixel_count, kMinChunkPixels));
}

// A tensor's statistics in memory, each part indexed by image and padded channel.
struct Statistics {
  Moments* moments;
  Sums* sums;                  // [image][chunk][padded channel]
  unsigned* arrival_counters;  // at each slab's first channel; zero between launches

  template <typename T>
  Statistics(const Tensor<T>& tensor, void* memory)
      : moments(static_cast<Moments*>(memory)),
        sums(reinterpret_cast<Sums*>(moments + tensor.image_count * tensor.stride)),
        arrival_counters(
            reinterpret_cast<unsigned*>(sums + int64_t{tensor.image_count} * tensor.stride *
                                                   get_max_chunk_count(tensor.get_pixel_count()))) {
  }

  static int64_t get_byte_count(int image_count, int pixel_count, int channels) {
    const auto bytes_per_channel =
        sizeof(Moments) + get_max_chunk_count(pixel_count) * sizeof(Sums) + sizeof(unsigned);
    return int64_t{image_count} * pad_channels(channels) * static_cast<int64_t>(bytes_per_channel);
  }
};

// `source.load_values` returns the tensor's values, and `source.store_values` may store them to
// memory that `load_values` does not read. The last block of a slab sums its chunks in a fixed
// order.
template <typename T, typename Source>
__global__ void __launch_bounds__(kThreadsPerBlock)
    compute_statistics(Tensor<T> tensor, Source source, Tiling tiling, Statistics statistics) {
  constexpr int N = kPackSize<T>;
  constexpr int kLoadsInFlight = 4;
  __shared__ float slab_pivots[kMaxColumns * N];
  __shared__ bool is_last_block;
  const Column column(tiling, N, tensor.get_pixel_count());
  const int thread_index = get_thread_index();

  wait_for_previous_kernel();
  Sums sums[N] = {};
  if (column.channel < tensor.stride) {
    float pivots[N];
    source.load_values(column.image, 0, column.channel, pivots);
    for (int i = 0; i < N && thread_index < kMaxColumns; ++i)
      slab_pivots[thread_index * N + i] = pivots[i];
#pragma unroll 1
    for (int first_pixel = column.begin; first_pixel < column.end;
         first_pixel += kLoadsInFlight * column.step) {
      float values[kLoadsInFlight][N];
#pragma unroll
      for (int j = 0; j < kLoadsInFlight; ++j) {
        const int pixel = min(first_pixel + j * column.step, column.end - 1);
        source.load_values(column.image, pixel, column.channel, values[j]);
      }
#pragma unroll
      for (int j = 0; j < kLoadsInFlight; ++j) {
        if (first_pixel + j * column.step >= column.end) break;
        source.store_values(column.image, first_pixel + j * column.step, column.channel, values[j]);
        add_pixel(values[j], pivots, sums);
      }
    }
  }

  const int width = min(tiling.slab_width, tensor.stride - column.slab_start);
  const int slab_offset = column.image * tensor.stride + column.slab_start;
  Sums* chunk_sums = statistics.sums + int64_t{column.image} * tiling.chunk_count * tensor.stride +
                     column.slab_start;
  reduce_columns(tiling, sums, [&](int i, Sums total) {
    if (i < width) chunk_sums[column.chunk * tensor.stride + i] = total;
  });
  __threadfence();
  __syncthreads();
  const auto last_arrival = static_cast<unsigned>(tiling.chunk_count - 1);
  if (thread_index == 0)
    is_last_block =
        atomicInc(&statistics.arrival_counters[slab_offset], last_arrival) == last_arrival;
  __syncthreads();
  if (!is_last_block) return;
  __threadfence();

  // kPartCount threads per channel, because the latency of these loads extends the kernel.
  constexpr int kSlabWidth = kMaxColumns * N, kPartCount = kThreadsPerBlock / kSlabWidth;
  __shared__ Sums part_sums[kPartCount][kSlabWidth];
  const int channel = thread_index % kSlabWidth;
  Sums total{};
  if (channel < width) {
#pragma unroll 8
    for (int chunk = thread_index / kSlabWidth; chunk < tiling.chunk_count; chunk += kPartCount) {
      total.values += __ldcg(&chunk_sums[chunk * tensor.stride + channel].values);
      total.squares += __ldcg(&chunk_sums[chunk * tensor.stride + channel].squares);
    }
  }
  part_sums[thread_index / kSlabWidth][channel] = total;
  __syncthreads();
  if (thread_index >= width) return;
  for (int part = 1; part < kPartCount; ++part) {
    total.values += part_sums[part][channel].values;
    total.squares += part_sums[part][channel].squares;
  }
  statistics.moments[slab_offset + thread_index] =
      compute_moments(slab_pivots[thread_index], total, tensor.get_pixel_count());
}

template <typename T, typename Source>
cudaError_t launch_statistics(const Queue& queue, const Tensor<T>& tensor, Source source,
                              void* memory) {
  const Tiling tiling = make_chunked_tiling<kPackSize<T>>(
      tensor, ceil_div(tensor.get_pixel_count(), get_max_chunk_count(tensor.get_pixel_count())));
  return launch_kernel(queue, compute_statistics<T, Source>,
                       make_tiling_grid(tiling, tensor.image_count).allow_dependent_launch(),
                       tensor, source, tiling, Statistics(tensor, memory));
}

}  // namespace adastep::cuda

#endif  // ADASTEP_CUDA_STATISTICS_CUH_
