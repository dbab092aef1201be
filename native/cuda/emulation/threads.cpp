// For tests: runs a grid one block at a time, with the block's threads as fibres.
//
// A thread runs until it blocks, and the scheduler prefers threads of the current warp, so a
// missing barrier gives a deterministic wrong result. Odd blocks schedule their threads in
// descending order, which exposes races that ascending order hides.
//
// ucontext only starts a fibre. Context switches use GCC's __builtin_longjmp, which makes no
// system call and saves only the registers that are live.
#include <ucontext.h>

#include <memory>
#include <mutex>

#include "cuda_runtime.h"

namespace adastep::cuda {
thread_local uint4 dynamic_shared_memory[emulation::kSharedBytes / sizeof(uint4)];
}

namespace emulation {
namespace {

constexpr unsigned kWarpSize = 32;
constexpr unsigned kMaxThreads = 1024;
constexpr size_t kStackBytes = 64 * 1024;

using JumpBuffer = void* [5];

struct Barrier {
  unsigned arrived_count = 0;
  unsigned generation = 0;
};

struct Fibre {
  JumpBuffer jump_buffer;
  std::unique_ptr<char[]> stack;
  bool finished;
  bool has_waited_for_dependency;
  const unsigned* awaited_counter;
  unsigned awaited_value;

  bool can_run() const {
    return !finished && (awaited_counter == nullptr || *awaited_counter != awaited_value);
  }
};

struct Warp {
  Barrier barrier;
  LaneValue lane_values[2][kWarpSize];  // double-buffered, so a lane can write while others read
};

std::mutex grid_mutex;
JumpBuffer launcher_context;
Fibre fibres[kMaxThreads];
Warp warps[kMaxThreads / kWarpSize];
Barrier named_barriers[16];  // __syncthreads uses the first
const std::function<void()>* kernel;

// __builtin_longjmp must not be in the function that calls __builtin_setjmp.
[[gnu::noipa, noreturn]] void resume_context(JumpBuffer context) { __builtin_longjmp(context, 1); }

[[gnu::noipa]] void switch_context(JumpBuffer current_context, JumpBuffer next_context) {
  if (__builtin_setjmp(current_context) == 0) resume_context(next_context);
}

// Switches to a runnable thread, preferably of this warp, or to the launcher if there is none.
void yield_fibre() {
  const unsigned current_thread = threadIdx.x;
  const unsigned warp_start = current_thread / kWarpSize * kWarpSize;
  const bool is_descending = blockIdx.x % 2 == 1;
  for (unsigned i = 1; i <= kWarpSize + blockDim.x; ++i) {
    const unsigned step = is_descending ? 2 * kWarpSize * blockDim.x - i : i;
    const unsigned next_thread = i <= kWarpSize ? warp_start + (current_thread + step) % kWarpSize
                                                : (current_thread + step) % blockDim.x;
    if (fibres[next_thread].can_run()) {
      threadIdx.x = next_thread;
      return switch_context(fibres[current_thread].jump_buffer, fibres[next_thread].jump_buffer);
    }
  }
  switch_context(fibres[current_thread].jump_buffer, launcher_context);
}

// Returns whether this thread is the last to arrive.
bool wait_at_barrier(Barrier& barrier, unsigned thread_count) {
  if (++barrier.arrived_count == thread_count) {
    barrier.arrived_count = 0;
    ++barrier.generation;
    return true;
  }
  wait_for_change(barrier.generation);
  return false;
}

void run_fibre_loop() {
  switch_context(fibres[threadIdx.x].jump_buffer, launcher_context);
  for (;;) {
    (*kernel)();
    fibres[threadIdx.x].finished = true;
    yield_fibre();
  }
}

// Initialises the fibre of threadIdx, ready to run a kernel.
void start_fibre() {
  ucontext_t context;
  getcontext(&context);
  fibres[threadIdx.x].stack.reset(new char[kStackBytes]);
  context.uc_stack.ss_sp = fibres[threadIdx.x].stack.get();
  context.uc_stack.ss_size = kStackBytes;
  context.uc_link = nullptr;
  makecontext(&context, run_fibre_loop, 0);
  if (__builtin_setjmp(launcher_context) == 0) setcontext(&context);
}

// Returns whether every thread finished, and waited for its dependency if `is_dependent_launch`.
bool run_block(bool is_dependent_launch) {
  Fibre* const end = fibres + blockDim.x;
  for (Fibre* fibre = fibres; fibre != end; ++fibre) {
    fibre->finished = false;
    fibre->has_waited_for_dependency = false;
    fibre->awaited_counter = nullptr;
  }
  threadIdx.x = blockIdx.x % 2 == 1 ? blockDim.x - 1 : 0;
  switch_context(launcher_context, fibres[threadIdx.x].jump_buffer);
  return std::all_of(fibres, end, [&](const Fibre& fibre) {
    return fibre.finished && (fibre.has_waited_for_dependency || !is_dependent_launch);
  });
}

}  // namespace

void record_dependency_wait() { fibres[threadIdx.x].has_waited_for_dependency = true; }

void wait_for_change(const unsigned& counter) {
  Fibre& fibre = fibres[threadIdx.x];
  fibre.awaited_counter = &counter;
  fibre.awaited_value = counter;
  yield_fibre();
  fibre.awaited_counter = nullptr;
}

void wait_at_named_barrier(int id, unsigned thread_count) {
  wait_at_barrier(named_barriers[id], thread_count);
}

LaneValue* get_lane_values() {
  Warp& warp = warps[threadIdx.x / kWarpSize];
  return warp.lane_values[warp.barrier.generation % 2];
}

bool wait_for_warp() { return wait_at_barrier(warps[threadIdx.x / kWarpSize].barrier, kWarpSize); }

cudaError_t run_grid(dim3 grid, dim3 block, size_t shared_bytes, bool is_dependent_launch,
                     const std::function<void()>& body) {
  if (grid.x == 0 || block.x == 0 || block.x % kWarpSize != 0 || block.x > kMaxThreads ||
      shared_bytes > kSharedBytes) {
    return cudaErrorInvalidConfiguration;
  }
  const std::lock_guard lock(grid_mutex);
  gridDim = grid;
  blockDim = block;
  kernel = &body;
  for (Barrier& barrier : named_barriers) barrier = {};
  for (Warp& warp : warps) warp.barrier = {};
  for (threadIdx.x = 0; threadIdx.x < block.x; ++threadIdx.x) {
    // The fibre is new, or a failed launch suspended it inside a kernel.
    if (!fibres[threadIdx.x].finished) start_fibre();
  }
  for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
    std::memset(adastep::cuda::dynamic_shared_memory, 0xff, shared_bytes);
    if (!run_block(is_dependent_launch)) return cudaErrorLaunchFailure;
  }
  return cudaSuccess;
}

}  // namespace emulation

void __syncthreads() { emulation::wait_at_named_barrier(0, blockDim.x); }
