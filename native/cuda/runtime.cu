// Devices, queues, memory, graphs and events: the subset of the CUDA runtime that Java uses.
#include <cstring>
#include <memory>
#include <new>

#include "launch.cuh"

namespace adastep::cuda {
namespace {

cudaError_t activate_device(adastep_address queue) {
  return cudaSetDevice(get_queue(queue).device);
}

__global__ void probe_architecture() {}

cudaError_t initialize_queue(Queue& queue) {
  ADASTEP_TRY(cudaSetDevice(queue.device));
  cudaFuncAttributes attributes;
  ADASTEP_TRY(cudaFuncGetAttributes(&attributes, probe_architecture));
  queue.architecture = attributes.ptxVersion;
  ADASTEP_TRY(cudaDeviceGetAttribute(&queue.multiprocessor_count, cudaDevAttrMultiProcessorCount,
                                     queue.device));
  ADASTEP_TRY(cudaDeviceGetAttribute(&queue.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                     queue.device));
  if (queue.owns_stream) {
    ADASTEP_TRY(cudaStreamCreateWithFlags(&queue.stream, cudaStreamNonBlocking));
  }
  ADASTEP_TRY(cudaEventCreateWithFlags(&queue.wait_event, cudaEventDisableTiming));
  ADASTEP_TRY(
      cudaMalloc(reinterpret_cast<void**>(&queue.reduction_scratch), sizeof(ReductionScratch)));
  return cudaMemsetAsync(queue.reduction_scratch, 0, sizeof(ReductionScratch), queue.stream);
}

cudaError_t open_queue(int device, cudaStream_t stream, bool owns_stream,
                       adastep_address* queue_handle) {
  Queue* queue =
      new (std::nothrow) Queue{device, 0, 0, stream, owns_stream, nullptr, nullptr, 0, false};
  if (queue == nullptr) return cudaErrorMemoryAllocation;
  const cudaError_t status = initialize_queue(*queue);
  if (status != cudaSuccess) {
    adastep_cuda_close_queue(queue);
    return status;
  }
  *queue_handle = queue;
  return cudaSuccess;
}

}  // namespace
}  // namespace adastep::cuda

using namespace adastep::cuda;

const char* adastep_cuda_get_error_string(int status) {
  return cudaGetErrorString(static_cast<cudaError_t>(status));
}

int adastep_cuda_count_devices(int* device_count) { return cudaGetDeviceCount(device_count); }

int adastep_cuda_get_device_properties(int device, adastep_cuda_device* description) {
  cudaDeviceProp properties;
  ADASTEP_TRY(cudaGetDeviceProperties(&properties, device));
  static_assert(sizeof description->name == sizeof properties.name);
  std::memcpy(description->name, properties.name, sizeof description->name);
  description->major = properties.major;
  description->minor = properties.minor;
  description->memory_bytes = static_cast<int64_t>(properties.totalGlobalMem);
  return cudaSuccess;
}

int adastep_cuda_open_queue(int device, adastep_address* queue) {
  return open_queue(device, nullptr, true, queue);
}

int adastep_cuda_borrow_stream(int device, adastep_address stream, adastep_address* queue) {
  return open_queue(device, static_cast<cudaStream_t>(stream), false, queue);
}

// Like the other release functions, it ignores errors: after a device fault every call fails, and
// the first failure has already been reported.
void adastep_cuda_close_queue(adastep_address address) {
  const std::unique_ptr<Queue> queue(static_cast<Queue*>(address));
  if (queue->reduction_scratch != nullptr)
    adastep_cuda_free_device(address, queue->reduction_scratch);
  if (queue->wait_event != nullptr) cudaEventDestroy(queue->wait_event);
  if (queue->owns_stream && queue->stream != nullptr) cudaStreamDestroy(queue->stream);
}

adastep_address adastep_cuda_get_stream(adastep_address queue) { return get_queue(queue).stream; }

void adastep_cuda_enable_low_latency(adastep_address queue) {
  static_cast<Queue*>(queue)->is_low_latency = true;
}

int adastep_cuda_activate_device(adastep_address queue) { return activate_device(queue); }

int adastep_cuda_synchronize_queue(adastep_address queue) {
  ADASTEP_TRY(activate_device(queue));
  return cudaStreamSynchronize(get_queue(queue).stream);
}

int adastep_cuda_wait_for_queue(adastep_address queue, adastep_address other_queue) {
  ADASTEP_TRY(activate_device(queue));
  const Queue& waiting_queue = get_queue(queue);
  ADASTEP_TRY(cudaEventRecord(waiting_queue.wait_event, get_queue(other_queue).stream));
  return cudaStreamWaitEvent(waiting_queue.stream, waiting_queue.wait_event, cudaEventWaitDefault);
}

int adastep_cuda_get_free_bytes(adastep_address queue, int64_t* bytes) {
  ADASTEP_TRY(activate_device(queue));
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  ADASTEP_TRY(cudaMemGetInfo(&free_bytes, &total_bytes));
  *bytes = static_cast<int64_t>(free_bytes);
  return cudaSuccess;
}

int adastep_cuda_allocate_device(adastep_address queue, int64_t bytes, adastep_address* memory) {
  ADASTEP_TRY(activate_device(queue));
  return cudaMalloc(memory, static_cast<size_t>(bytes));
}

void adastep_cuda_free_device(adastep_address queue, adastep_address memory) {
  adastep_cuda_synchronize_queue(queue);
  cudaFree(memory);
}

int adastep_cuda_allocate_host(adastep_address queue, int64_t bytes, adastep_address* memory) {
  ADASTEP_TRY(activate_device(queue));
  return cudaMallocHost(memory, static_cast<size_t>(bytes));
}

void adastep_cuda_free_host(adastep_address queue, adastep_address memory) {
  adastep_cuda_synchronize_queue(queue);
  cudaFreeHost(memory);
}

int adastep_cuda_is_accessible(adastep_address queue, adastep_address memory, int* is_accessible) {
  ADASTEP_TRY(activate_device(queue));
  cudaPointerAttributes attributes;
  ADASTEP_TRY(cudaPointerGetAttributes(&attributes, memory));
  *is_accessible =
      attributes.type != cudaMemoryTypeUnregistered && attributes.devicePointer == memory;
  return cudaSuccess;
}

int adastep_cuda_fill_bytes(adastep_address queue, adastep_address memory, int byte_value,
                            int64_t bytes) {
  ADASTEP_TRY(activate_device(queue));
  return cudaMemsetAsync(memory, byte_value, static_cast<size_t>(bytes), get_queue(queue).stream);
}

int adastep_cuda_start_copy(adastep_address queue, adastep_address target, adastep_address source,
                            int64_t bytes) {
  ADASTEP_TRY(activate_device(queue));
  const cudaStream_t stream = get_queue(queue).stream;
  return cudaMemcpyAsync(target, source, static_cast<size_t>(bytes), cudaMemcpyDefault, stream);
}

int adastep_cuda_begin_capture(adastep_address queue) {
  ADASTEP_TRY(activate_device(queue));
  // Relaxed mode allows other threads and the libraries to allocate during the capture.
  return cudaStreamBeginCapture(get_queue(queue).stream, cudaStreamCaptureModeRelaxed);
}

int adastep_cuda_end_capture(adastep_address queue, adastep_address* graph) {
  ADASTEP_TRY(activate_device(queue));
  cudaGraph_t captured_graph = nullptr;
  ADASTEP_TRY(cudaStreamEndCapture(get_queue(queue).stream, &captured_graph));
  cudaGraphExec_t executable = nullptr;
  const cudaError_t status = cudaGraphInstantiateWithFlags(&executable, captured_graph, 0);
  cudaGraphDestroy(captured_graph);
  *graph = executable;
  return status;
}

int adastep_cuda_launch_graph(adastep_address queue, adastep_address graph) {
  ADASTEP_TRY(activate_device(queue));
  return cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph), get_queue(queue).stream);
}

void adastep_cuda_destroy_graph(adastep_address queue, adastep_address graph) {
  adastep_cuda_synchronize_queue(queue);
  cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(graph));
}

int adastep_cuda_create_event(adastep_address queue, adastep_address* event) {
  ADASTEP_TRY(activate_device(queue));
  return cudaEventCreate(reinterpret_cast<cudaEvent_t*>(event));
}

int adastep_cuda_record_event(adastep_address queue, adastep_address event) {
  ADASTEP_TRY(activate_device(queue));
  return cudaEventRecord(static_cast<cudaEvent_t>(event), get_queue(queue).stream);
}

int adastep_cuda_get_elapsed_time(adastep_address start, adastep_address stop,
                                  float* milliseconds) {
  ADASTEP_TRY(cudaEventSynchronize(static_cast<cudaEvent_t>(stop)));
  return cudaEventElapsedTime(milliseconds, static_cast<cudaEvent_t>(start),
                              static_cast<cudaEvent_t>(stop));
}

void adastep_cuda_destroy_event(adastep_address event) {
  cudaEventDestroy(static_cast<cudaEvent_t>(event));
}
