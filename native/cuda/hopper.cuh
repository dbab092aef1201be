// The instructions of sm_90a: barriers in shared memory, bulk copies and warpgroup products. Shared
// addresses are byte offsets. The host emulation replaces this header.
#ifndef ADASTEP_CUDA_HOPPER_CUH_
#define ADASTEP_CUDA_HOPPER_CUH_

#include <cuda.h>
#include <cudaTypedefs.h>

#include "swizzle.cuh"

// A kernel that uses this header has a body only where this is 1.
#if !defined(__CUDA_ARCH__) || defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define ADASTEP_HAS_WGMMA 1
#else
#define ADASTEP_HAS_WGMMA 0
#endif

namespace adastep::cuda {

using TensorMap = CUtensorMap;

// Describes a float16 tensor for swizzled copies of boxes. `strides` are in bytes, from
// dimension 1.
inline bool encode_tensor_map(TensorMap& map, const void* data, const uint64_t (&sizes)[4],
                              const uint64_t (&strides)[3], const uint32_t (&box)[4]) {
  static const auto encode_tiled = [] {
    void* function = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
  }();
  const uint32_t element_strides[] = {1, 1, 1, 1};
  return encode_tiled != nullptr &&
         encode_tiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 4, const_cast<void*>(data), sizes,
                      strides, box, element_strides, CU_TENSOR_MAP_INTERLEAVE_NONE,
                      CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

// The dynamic shared memory, aligned to 1024 bytes for the swizzle.
template <typename Storage>
__device__ Storage& get_shared_storage() {
  extern __shared__ __align__(1024) uint8_t swizzled_shared_memory[];
  return *reinterpret_cast<Storage*>(swizzled_shared_memory);
}

__device__ inline uint32_t get_shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// True in exactly one lane of a converged warp, and in the same lane on every call.
__device__ inline bool elect_lane() {
  uint32_t is_elected;
  asm volatile("{.reg .pred p; elect.sync _|p, -1; selp.b32 %0, 1, 0, p;}" : "=r"(is_elected));
  return is_elected != 0;
}

// Blocks until 128 threads have arrived at the named barrier `id`. __syncthreads uses barrier 0.
__device__ inline void synchronize_warpgroup(int id) {
  asm volatile("bar.sync %0, 128;" ::"r"(id) : "memory");
}

// A barrier starts in phase 0. A phase completes when it has had `arrival_count` arrivals and its
// pending byte count is zero; the next phase then starts with the same `arrival_count`.
__device__ inline void initialize_barrier(uint64_t& barrier, int arrival_count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(get_shared_address(&barrier)),
               "r"(arrival_count)
               : "memory");
}

// Arrives at `barrier` once per calling thread, whose earlier writes are visible to the phase's
// waiters.
__device__ inline void signal_barrier(uint64_t& barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(get_shared_address(&barrier))
               : "memory");
}

// Adds `bytes` to the pending byte count, then arrives once.
__device__ inline void expect_bytes(uint64_t& barrier, int bytes) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(get_shared_address(&barrier)),
      "r"(bytes)
      : "memory");
}

// Waits until the barrier's current phase and `phase` differ in parity, so `phase` -1 returns
// immediately on a new barrier.
__device__ inline void wait_for_phase(uint64_t& barrier, uint32_t phase) {
  asm volatile(
      "{.reg .pred p; retry: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra retry;}" ::
          "r"(get_shared_address(&barrier)),
      "r"(phase & 1)
      : "memory");
}

// Followed by a barrier, makes this thread's shared stores visible to wgmma and bulk copies.
__device__ inline void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Copies `bytes` unchanged, and then subtracts them from the barrier's pending count.
__device__ inline void load_bytes_async(uint32_t target, const void* source, int bytes,
                                        uint64_t& barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1], %2, [%3];" ::"r"(target),
      "l"(source), "r"(bytes), "r"(get_shared_address(&barrier))
      : "memory");
}

// Element (i, j, k, l) of a box {64, B1, B2, B3} is the tensor's element `origin` + (i, j, k, l),
// or zero out of bounds, and is written to swizzle_address(target + 2 i + 128 (j + B1 (k + B2 l))).
// The barrier receives the whole box's byte count.
__device__ inline void load_box_async(uint32_t target, const TensorMap& map, const int (&origin)[4],
                                      uint64_t& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(target),
      "l"(&map), "r"(origin[0]), "r"(origin[1]), "r"(origin[2]), "r"(origin[3]),
      "r"(get_shared_address(&barrier))
      : "memory");
}

// The inverse of load_box_async. Elements out of bounds are not written.
__device__ inline void store_box_async(const TensorMap& map, const int (&origin)[4],
                                       uint32_t source) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];"
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(origin[0]), "r"(origin[1]), "r"(origin[2]), "r"(origin[3]), "r"(source)
      : "memory");
}

// The source of this thread's store_box_async calls may be overwritten only after this returns.
__device__ inline void wait_for_store_reads() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// Required between other accesses to the accumulators or A registers and the next multiply_async.
__device__ inline void fence_wgmma() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Commits the warp's pending multiply_async calls as one group.
__device__ inline void commit_wgmma() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until all but this warp's last kPendingGroups groups have completed.
template <int kPendingGroups>
__device__ inline void wait_for_wgmma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPendingGroups) : "memory");
}

// Waits for all groups, and prevents the compiler from reading `d` before the wait.
__device__ __forceinline__ void wait_for_accumulators(float (&d)[128]) {
  wait_for_wgmma<0>();
#pragma unroll
  for (float& value : d) asm volatile("" : "+f"(value)::"memory");
}

// clang-format off
#define ADASTEP_D4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define ADASTEP_D16(i) ADASTEP_D4(i), ADASTEP_D4(i + 4), ADASTEP_D4(i + 8), ADASTEP_D4(i + 12)
#define ADASTEP_D64(i) ADASTEP_D16(i), ADASTEP_D16(i + 16), ADASTEP_D16(i + 32), ADASTEP_D16(i + 48)
#define ADASTEP_R10(t) \
  "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define ADASTEP_WGMMA(operands, ...)                                                        \
  asm volatile("{.reg .pred p; setp.ne.b32 p, %128, 0;"                                     \
               "wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 {"                      \
               ADASTEP_R10() ADASTEP_R10(1) ADASTEP_R10(2) ADASTEP_R10(3) ADASTEP_R10(4)    \
               ADASTEP_R10(5) ADASTEP_R10(6) ADASTEP_R10(7) ADASTEP_R10(8) ADASTEP_R10(9)   \
               ADASTEP_R10(10) ADASTEP_R10(11) "%120,%121,%122,%123,%124,%125,%126,%127}, " \
               operands ";}"                                                                \
               : ADASTEP_D64(0), ADASTEP_D64(64) : "r"(int{accumulate}), __VA_ARGS__ : "memory")
// clang-format on

// D[m][n] = (accumulate ? D[m][n] : 0) + dot(row m of `a`, row n of `b`), with m < 64, n < 256 and
// rows of 16 halves. All 128 threads of a warpgroup call it. In warp w, d[4 j + 2 h + e] is
// D[16 w + 8 h + lane / 4][8 j + 2 (lane % 4) + e], with h and e below 2.
__device__ __forceinline__ void multiply_async(float (&d)[128], uint64_t a, uint64_t b,
                                               bool accumulate) {
  ADASTEP_WGMMA("%129, %130, p, 1, 1, 0, 0", "l"(a), "l"(b));
}

// Like the overload above, with each warp's 16 rows of `a` in registers as for multiply_add.
template <bool kTransposed>
__device__ __forceinline__ void multiply_async(float (&d)[128], const uint32_t (&a)[4], uint64_t b,
                                               bool accumulate) {
  ADASTEP_WGMMA("{%129, %130, %131, %132}, %133, p, 1, 1, %134", "r"(a[0]), "r"(a[1]), "r"(a[2]),
                "r"(a[3]), "l"(b), "n"(int{kTransposed}));
}

// Lane 8 m + i passes the address of 16-byte row i of matrix m. Half e of r[m] is element lane / 4
// of row 2 (lane % 4) + e of matrix m, in both functions.
__device__ inline void load_matrices_transposed(uint32_t row_address, uint32_t (&r)[4]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(row_address)
               : "memory");
}

__device__ inline void store_matrices_transposed(uint32_t row_address, const uint32_t (&r)[4]) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
      "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3])
      : "memory");
}

// With `relaxed`, ptxas keeps consecutive loads together instead of moving each to its first use.
__device__ inline uint4 load_global(const void* source) {
  uint4 r;
  asm volatile("ld.relaxed.gpu.global.L1::no_allocate.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
               : "l"(source)
               : "memory");
  return r;
}

__device__ inline void store_shared(uint32_t target, uint4 r) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(target), "r"(r.x), "r"(r.y),
               "r"(r.z), "r"(r.w)
               : "memory");
}

}  // namespace adastep::cuda

#endif  // ADASTEP_CUDA_HOPPER_CUH_
