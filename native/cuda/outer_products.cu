// add_outer_products: sums[i][j] += (row[i] - origin[i]) * (row[j] - origin[j]) for each of
// `row_count` rows of `width` floats. `sums` is a row-major matrix of doubles, which is overwritten
// unless `accumulate`. Only tiles that intersect the lower triangle are written.
//
// One thread computes each sum and adds the rows in order, so results are deterministic.
#include "launch.cuh"

namespace adastep::cuda {
namespace {

constexpr int kTileSize = 64;     // a block computes kTileSize x kTileSize sums
constexpr int kSideThreads = 16;  // per side of the square thread block
constexpr int kThreadTile = kTileSize / kSideThreads;
constexpr int kStagedRows = 16;  // rows in shared memory at a time
static_assert(kSideThreads * kSideThreads == kThreadsPerBlock);

__global__ void add_outer_products(const float* rows, int row_count, int width, const float* origin,
                                   bool accumulate, double* sums) {
  __shared__ double shifted_rows[2][kStagedRows][kTileSize];
  const int tile_count = ceil_div(width, kTileSize);
  const int top = get_block_index() / tile_count * kTileSize,
            left = get_block_index() % tile_count * kTileSize;
  if (left > top) return;
  const int y = get_thread_index() / kSideThreads, x = get_thread_index() % kSideThreads;
  double partial_sums[kThreadTile][kThreadTile] = {};
  for (int first_row = 0; first_row < row_count; first_row += kStagedRows) {
    for (int index = get_thread_index(); index < 2 * kStagedRows * kTileSize;
         index += kThreadsPerBlock) {
      const int operand = index / (kStagedRows * kTileSize),
                depth = index / kTileSize % kStagedRows;
      const int row = first_row + depth, column = (operand == 0 ? top : left) + index % kTileSize;
      shifted_rows[operand][depth][index % kTileSize] =
          row < row_count && column < width
              ? static_cast<double>(rows[int64_t{row} * width + column]) - origin[column]
              : 0.0;
    }
    __syncthreads();
    for (int depth = 0; depth < kStagedRows; ++depth) {
      for (int i = 0; i < kThreadTile; ++i) {
        for (int j = 0; j < kThreadTile; ++j) {
          partial_sums[i][j] += shifted_rows[0][depth][y + i * kSideThreads] *
                                shifted_rows[1][depth][x + j * kSideThreads];
        }
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < kThreadTile; ++i) {
    for (int j = 0; j < kThreadTile; ++j) {
      const int row = top + y + i * kSideThreads, column = left + x + j * kSideThreads;
      if (row >= width || column >= width) continue;
      double& sum = sums[int64_t{row} * width + column];
      sum = accumulate ? sum + partial_sums[i][j] : partial_sums[i][j];
    }
  }
}

}  // namespace
}  // namespace adastep::cuda

using namespace adastep::cuda;

int adastep_cuda_add_outer_products(adastep_address queue, adastep_address rows, int row_count,
                                    int width, adastep_address origin, int accumulate,
                                    adastep_address sums) {
  if (reinterpret_cast<uintptr_t>(sums) % alignof(double) != 0) return cudaErrorInvalidValue;
  const int64_t tile_count = ceil_div(width, kTileSize);
  return launch_kernel(get_queue(queue), add_outer_products, Grid{tile_count * tile_count},
                       static_cast<const float*>(rows), row_count, width,
                       static_cast<const float*>(origin), accumulate != 0,
                       static_cast<double*>(sums));
}
