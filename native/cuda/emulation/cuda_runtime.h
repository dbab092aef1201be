// For tests: the subset of CUDA that the .cu files use, so that they compile as C++ and run on the
// host.
//
// It is stricter than a GPU where possible. Newly allocated memory holds NaN, a launch requires the
// stream's device to be current, and a barrier that a thread never reaches fails the launch.
// streams.cpp describes when work executes.
#ifndef ADASTEP_EMULATION_CUDA_RUNTIME_H_
#define ADASTEP_EMULATION_CUDA_RUNTIME_H_

#include <math.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__
// Blocks run sequentially on the launching thread. Unlike `static`, this can follow `extern`.
#define __shared__ thread_local

struct dim3 {
  unsigned x;
  dim3(unsigned size = 1) : x(size) {}
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInvalidDevice = 101,
  cudaErrorInvalidResourceHandle = 400,
  cudaErrorNotReady = 600,
  cudaErrorLaunchFailure = 719,
  cudaErrorStreamCaptureUnsupported = 900,
  cudaErrorStreamCaptureInvalidated = 901,
  cudaErrorStreamCaptureMerge = 902,
  cudaErrorStreamCaptureUnmatched = 903,
  cudaErrorStreamCaptureUnjoined = 904,
  cudaErrorStreamCaptureIsolation = 905,
  cudaErrorCapturedEvent = 907,
};
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount, cudaDevAttrMaxSharedMemoryPerBlockOptin };
enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeDevice };
enum {
  cudaStreamNonBlocking,
  cudaMemcpyDefault,
  cudaEventDisableTiming,
  cudaEventWaitDefault,
  cudaStreamCaptureModeRelaxed,
  cudaLaunchAttributeProgrammaticStreamSerialization,
  cudaFuncAttributePreferredSharedMemoryCarveout,
  cudaSharedmemCarveoutMaxShared,
  cudaFuncAttributeMaxDynamicSharedMemorySize
};

namespace emulation {

struct Stream;
struct Graph;
struct Event;

constexpr int kSharedBytes = 227 * 1024;

inline thread_local int current_device = 0;

// Counts a call that is subject to fault injection, and returns its status.
cudaError_t record_call();

// Whether `memory` is device or page-locked memory, which a copy can access asynchronously.
bool is_registered(const void* memory);

// Enqueues `work`, or captures it if `stream` is being captured.
cudaError_t enqueue_work(Stream* stream, std::function<cudaError_t()> work);

// If `is_dependent_launch`, the launch fails unless every thread calls record_dependency_wait.
cudaError_t run_grid(dim3 grid, dim3 block, size_t shared_bytes, bool is_dependent_launch,
                     const std::function<void()>& body);

void record_dependency_wait();

// Runs other threads of the block until `counter` changes.
void wait_for_change(const unsigned& counter);

// Waits until `thread_count` threads have arrived at the named barrier `id`.
void wait_at_named_barrier(int id, unsigned thread_count);

// One lane's contribution to an exchange. It stays valid until the lane's next exchange.
struct alignas(8) LaneValue {
  unsigned char bytes[24];
};

// Returns the warp's 32 values of the exchange that this lane has not yet joined.
LaneValue* get_lane_values();
// Waits for the whole warp. Returns true in the last lane to arrive, before another lane resumes.
bool wait_for_warp();

// The operands that each lane of a warp has published.
template <typename T>
struct WarpOperands {
  static_assert(sizeof(T) <= sizeof(LaneValue));
  LaneValue* lane_values = get_lane_values();

  explicit WarpOperands(const T& local_value) {
    std::memcpy(&lane_values[threadIdx.x % 32], &local_value, sizeof local_value);
  }

  const T& operator[](unsigned lane) const { return reinterpret_cast<const T&>(lane_values[lane]); }
};

// Publishes `local_value`, waits for the whole warp, and returns each lane's value.
template <typename T>
WarpOperands<T> gather_lanes(const T& local_value) {
  const WarpOperands<T> lanes(local_value);
  wait_for_warp();
  return lanes;
}

// Like gather_lanes, but calls `instruction` once for the warp, before any lane returns.
template <typename T, typename Instruction>
void execute_for_warp(const T& local_value, Instruction instruction) {
  const WarpOperands<T> lanes(local_value);
  if (wait_for_warp()) instruction(lanes);
}

}  // namespace emulation

using cudaStream_t = emulation::Stream*;
using cudaGraph_t = emulation::Graph*;
using cudaGraphExec_t = emulation::Graph*;
using cudaEvent_t = emulation::Event*;

struct cudaDeviceProp {
  char name[256];
  int major, minor;
  size_t totalGlobalMem;
};

struct cudaPointerAttributes {
  cudaMemoryType type;
  void* devicePointer;
};

struct cudaFuncAttributes {
  size_t sharedSizeBytes;
  int ptxVersion;
};

struct cudaLaunchAttribute {
  int id;
  struct {
    int programmaticStreamSerializationAllowed;
  } val;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes);
cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMallocHost(void** memory, size_t bytes);
cudaError_t cudaFreeHost(void* memory);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, void* memory);
cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, int,
                            cudaStream_t stream);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, int);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, int);
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph);
cudaError_t cudaEventCreate(cudaEvent_t* event);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, int flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop);

template <typename Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel) {
  *attributes = {0, 90};
  return emulation::record_call();
}

template <typename Kernel>
cudaError_t cudaFuncSetAttribute(Kernel, int, int bytes) {
  return bytes <= emulation::kSharedBytes ? cudaSuccess : cudaErrorInvalidValue;
}

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
  return emulation::enqueue_work(config->stream, [=, launch_config = *config] {
    return emulation::run_grid(launch_config.gridDim, launch_config.blockDim,
                               launch_config.dynamicSmemBytes, launch_config.numAttrs > 0,
                               [&] { kernel(arguments...); });
  });
}

void __syncthreads();

inline void __syncwarp() { emulation::wait_for_warp(); }

inline void __threadfence() {}

template <typename T>
T __shfl_xor_sync(unsigned, T value, int distance) {
  return emulation::gather_lanes(value)[(threadIdx.x % 32) ^ static_cast<unsigned>(distance)];
}

template <typename T>
T __shfl_sync(unsigned, T value, unsigned lane) {
  return emulation::gather_lanes(value)[lane];
}

inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }

inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

inline void atomicMax(unsigned* maximum, unsigned value) { *maximum = std::max(*maximum, value); }

inline unsigned atomicInc(unsigned* counter, unsigned max_value) {
  const unsigned old_value = *counter;
  *counter = old_value >= max_value ? 0 : old_value + 1;
  return old_value;
}

inline void __stwb(uint4* target, uint4 words) { *target = words; }

inline float __ldcg(const float* source) { return *source; }

// Renamed, because newer C libraries also declare rsqrtf.
inline float emulated_rsqrtf(float value) { return 1.0f / sqrtf(value); }
#define rsqrtf emulated_rsqrtf

using std::max;
using std::min;

#endif  // ADASTEP_EMULATION_CUDA_RUNTIME_H_
