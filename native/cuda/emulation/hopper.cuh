// For tests: the instructions of ../hopper.cuh, as the PTX manual defines them.
//
// Each asynchronous instruction takes effect as late as permitted. A bulk load poisons its target
// immediately and completes when its barrier is awaited. A bulk store and a product read shared
// memory only when awaited, so reusing a buffer too early gives a wrong result.
#ifndef ADASTEP_EMULATION_HOPPER_CUH_
#define ADASTEP_EMULATION_HOPPER_CUH_

#include <deque>
#include <vector>

#include "launch.cuh"
#include "swizzle.cuh"
#include "tensor_core.cuh"

#define ADASTEP_HAS_WGMMA 1

namespace adastep::cuda {

struct TensorMap {
  char* data;
  uint64_t sizes[4], strides[3];
  uint32_t box[4];
};

namespace hopper_emulation {

using CallbackList = std::vector<std::function<void()>>;
using ProductList = std::vector<emulation::WgmmaOperands>;

struct Barrier {
  unsigned phase;
  int expected_arrival_count, pending_arrivals, pending_bytes;
  CallbackList loads;
};

struct Thread {
  CallbackList stores;
  ProductList uncommitted_products;
  std::deque<ProductList> product_groups;
};

// A barrier in shared memory holds its index in this array.
inline Barrier barriers[emulation::kSharedBytes / sizeof(uint64_t)];
inline Thread threads[1024];

inline char* get_pointer(uint32_t address, uint32_t alignment) {
  if (address % alignment != 0 || address >= emulation::kSharedBytes) __builtin_trap();
  return reinterpret_cast<char*>(dynamic_shared_memory) + address;
}

inline void run_callbacks(CallbackList& callbacks) {
  for (const auto& callback : callbacks) callback();
  callbacks.clear();
}

inline void update_barrier(uint64_t index, int arrival_count, int bytes) {
  Barrier& barrier = barriers[index];
  barrier.pending_arrivals -= arrival_count;
  barrier.pending_bytes += bytes;
  if (barrier.pending_arrivals < 0) __builtin_trap();
  if (barrier.pending_arrivals == 0 && barrier.pending_bytes == 0) {
    barrier.pending_arrivals = barrier.expected_arrival_count;
    ++barrier.phase;
  }
}

inline void start_load(uint32_t target, int bytes, uint64_t barrier, std::function<void()> copy) {
  std::memset(get_pointer(target, 16), 0xff, bytes);
  barriers[barrier].loads.push_back(std::move(copy));
  update_barrier(barrier, 0, -bytes);
}

// Calls `body(shared, global)` for each 16 bytes of a box. `global` is null out of bounds.
template <typename Body>
void for_each_vector(const TensorMap& map, std::array<int, 4> origin, uint32_t start, Body body) {
  if (start % 1024 != 0) __builtin_trap();
  for (uint32_t i = 0; i < 8 * map.box[1] * map.box[2] * map.box[3]; ++i) {
    const uint32_t row = i / 8;
    const uint32_t offsets[4] = {i % 8 * 8, row % map.box[1], row / map.box[1] % map.box[2],
                                 row / map.box[1] / map.box[2]};
    char* global = map.data;
    for (int d = 0; d < 4 && global != nullptr; ++d) {
      const uint64_t coordinate = origin[d] + offsets[d];
      global = coordinate < map.sizes[d] ? global + coordinate * (d == 0 ? 2 : map.strides[d - 1])
                                         : nullptr;
    }
    body(get_pointer(swizzle_address(start + 16 * i), 16), global);
  }
}

// Executes all but the last `pending_group_count` committed groups of the current warp.
inline void complete_products(size_t pending_group_count) {
  Thread* const warp_threads = threads + threadIdx.x / kWarpSize * kWarpSize;
  while (warp_threads[0].product_groups.size() > pending_group_count) {
    for (size_t i = 0; i < warp_threads[0].product_groups.front().size(); ++i) {
      std::array<const emulation::WgmmaOperands*, kWarpSize> lanes;
      for (int lane = 0; lane < kWarpSize; ++lane)
        lanes[lane] = &warp_threads[lane].product_groups.at(0).at(i);
      emulation::execute_wgmma(lanes, get_pointer(0, 1));
    }
    for (int lane = 0; lane < kWarpSize; ++lane) warp_threads[lane].product_groups.pop_front();
  }
}

}  // namespace hopper_emulation

inline bool encode_tensor_map(TensorMap& map, const void* data, const uint64_t (&sizes)[4],
                              const uint64_t (&strides)[3], const uint32_t (&box)[4]) {
  map.data = static_cast<char*>(const_cast<void*>(data));
  std::ranges::copy(sizes, map.sizes);
  std::ranges::copy(strides, map.strides);
  std::ranges::copy(box, map.box);
  return (reinterpret_cast<uintptr_t>(data) | strides[0] | strides[1] | strides[2]) % 16 == 0 &&
         std::ranges::min(sizes) > 0 && sizes[0] % 8 == 0 && box[0] == 64;
}

template <typename Storage>
Storage& get_shared_storage() {
  return *reinterpret_cast<Storage*>(dynamic_shared_memory);
}

inline uint32_t get_shared_address(const void* pointer) {
  return static_cast<uint32_t>(static_cast<const char*>(pointer) -
                               hopper_emulation::get_pointer(0, 1));
}

inline bool elect_lane() {
  __syncwarp();
  return threadIdx.x % kWarpSize == 0;
}

inline void synchronize_warpgroup(int id) { emulation::wait_at_named_barrier(id, 128); }

inline void initialize_barrier(uint64_t& barrier, int expected_arrival_count) {
  barrier = get_shared_address(&barrier) / sizeof barrier;
  hopper_emulation::barriers[barrier] = {0, expected_arrival_count, expected_arrival_count, 0, {}};
}

inline void signal_barrier(uint64_t& barrier) { hopper_emulation::update_barrier(barrier, 1, 0); }

inline void expect_bytes(uint64_t& barrier, int bytes) {
  hopper_emulation::update_barrier(barrier, 1, bytes);
}

inline void wait_for_phase(uint64_t& barrier, uint32_t phase) {
  hopper_emulation::Barrier& state = hopper_emulation::barriers[barrier];
  while (state.phase % 2 == phase % 2) emulation::wait_for_change(state.phase);
  hopper_emulation::run_callbacks(state.loads);
}

inline void fence_async_proxy() {}

inline void load_bytes_async(uint32_t target, const void* source, int bytes, uint64_t& barrier) {
  using namespace hopper_emulation;
  start_load(target, bytes, barrier, [=] { std::memcpy(get_pointer(target, 16), source, bytes); });
}

inline void load_box_async(uint32_t target, const TensorMap& map, const int (&origin)[4],
                           uint64_t& barrier) {
  using namespace hopper_emulation;
  start_load(target, kRowBytes * map.box[1] * map.box[2] * map.box[3], barrier,
             [=, origin_copy = std::to_array(origin)] {
               for_each_vector(map, origin_copy, target, [](char* shared, const char* global) {
                 *reinterpret_cast<uint4*>(shared) =
                     global ? *reinterpret_cast<const uint4*>(global) : uint4{};
               });
             });
}

inline void store_box_async(const TensorMap& map, const int (&origin)[4], uint32_t source) {
  using namespace hopper_emulation;
  threads[threadIdx.x].stores.push_back([=, origin_copy = std::to_array(origin)] {
    for_each_vector(map, origin_copy, source, [](const char* shared, char* global) {
      if (global != nullptr) std::memcpy(global, shared, sizeof(uint4));
    });
  });
}

inline void wait_for_store_reads() {
  hopper_emulation::run_callbacks(hopper_emulation::threads[threadIdx.x].stores);
}

inline void fence_wgmma() { __syncwarp(); }

inline void commit_wgmma() {
  hopper_emulation::Thread& thread = hopper_emulation::threads[threadIdx.x];
  thread.product_groups.push_back(std::move(thread.uncommitted_products));
  thread.uncommitted_products.clear();
}

template <int kPendingGroups>
void wait_for_wgmma() {
  if (emulation::wait_for_warp()) hopper_emulation::complete_products(kPendingGroups);
}

inline void wait_for_accumulators(float (&)[128]) { wait_for_wgmma<0>(); }

inline void multiply_async(float (&d)[128], uint64_t a, uint64_t b, bool accumulate) {
  hopper_emulation::threads[threadIdx.x].uncommitted_products.push_back(
      {d, {}, a, b, false, accumulate});
}

template <bool kTransposed>
[[gnu::noinline]] void multiply_async(float (&d)[128], const uint32_t (&a)[4], uint64_t b,
                                      bool accumulate) {
  hopper_emulation::threads[threadIdx.x].uncommitted_products.push_back(
      {d, std::to_array(a), 0, b, kTransposed, accumulate});
}

inline void load_matrices_transposed(uint32_t row, uint32_t (&r)[4]) {
  load_fragments<true>(reinterpret_cast<const __half*>(hopper_emulation::get_pointer(row, 16)), r);
}

[[gnu::noinline]] inline void store_matrices_transposed(uint32_t row, const uint32_t (&r)[4]) {
  const auto lane_rows =
      emulation::gather_lanes(reinterpret_cast<uint16_t*>(hopper_emulation::get_pointer(row, 16)));
  for (unsigned i = 0; i < 8; ++i) {
    lane_rows[i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2][threadIdx.x % kWarpSize / 4] =
        static_cast<uint16_t>(r[i / 2] >> i % 2 * 16);
  }
}

inline uint4 load_global(const void* source) { return *static_cast<const uint4*>(source); }

inline void store_shared(uint32_t target, uint4 vector) {
  *reinterpret_cast<uint4*>(hopper_emulation::get_pointer(target, 16)) = vector;
}

}  // namespace adastep::cuda

#endif  // ADASTEP_EMULATION_HOPPER_CUH_
