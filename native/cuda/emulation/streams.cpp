// For tests: streams, events and stream capture, with fault injection for Emulation.java.
//
// Work executes only when it is awaited, so a missing wait reads stale data. A call that violates a
// capture rule fails and invalidates the capture, as the CUDA programming guide specifies.
#include <jni.h>

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>

#include "graph.h"

namespace emulation {

struct Capture {
  TaskLists task_lists;
  std::vector<Stream*> streams;  // one per task list
  bool invalidated = false;
};

// A stream's pending work. It outlives the stream while events refer to it.
struct WorkQueue {
  std::deque<std::function<cudaError_t()>> work;
  size_t completed_count = 0;

  size_t get_enqueued_count() const { return completed_count + work.size(); }
};

struct Stream {
  int device = current_device;
  std::shared_ptr<WorkQueue> work_queue = std::make_shared<WorkQueue>();
  std::shared_ptr<Capture> capture;
  size_t list_index = 0;
};

struct Event {
  using Time = std::chrono::steady_clock::time_point;

  int device = current_device;
  std::shared_ptr<Time> time;  // null if timing is disabled
  // The work queue or capture in which the event was last recorded.
  std::shared_ptr<WorkQueue> work_queue;
  std::shared_ptr<Capture> capture;
  size_t list_index = 0, task_count = 0;
};

struct Graph {
  std::shared_ptr<const TaskLists> task_lists;
  bool run_branches_first = false;
  bool uploaded = false;
};

namespace {

using Lock = std::lock_guard<std::recursive_mutex>;

std::recursive_mutex api_mutex;
jlong call_count = 0;
jlong failing_call_index = -1;
cudaError_t injected_status = cudaSuccess;
cudaError_t sticky_error = cudaSuccess;  // once set, work is skipped and every call fails

cudaError_t drain_queue(WorkQueue& work_queue, size_t task_count) {
  cudaError_t status = sticky_error;
  while (work_queue.completed_count < task_count) {
    const auto work = std::move(work_queue.work.front());
    work_queue.work.pop_front();
    ++work_queue.completed_count;
    if (status == cudaSuccess) status = work();
  }
  return status;
}

cudaError_t invalidate_capture(Capture& capture, cudaError_t status) {
  capture.invalidated = true;
  return status;
}

cudaError_t check_stream(const Stream* stream) {
  if (stream == nullptr || stream->device != current_device) return cudaErrorInvalidResourceHandle;
  if (stream->capture && stream->capture->invalidated) return cudaErrorStreamCaptureInvalidated;
  const cudaError_t status = record_call();
  return status != cudaSuccess && stream->capture ? invalidate_capture(*stream->capture, status)
                                                  : status;
}

}  // namespace

cudaError_t record_call() {
  const Lock lock(api_mutex);
  if (call_count++ != failing_call_index) return sticky_error;
  if (injected_status == cudaErrorLaunchFailure) sticky_error = injected_status;
  return injected_status;
}

cudaError_t enqueue_work(Stream* stream, std::function<cudaError_t()> work) {
  const Lock lock(api_mutex);
  if (const cudaError_t status = check_stream(stream)) return status;
  if (stream->capture) {
    stream->capture->task_lists[stream->list_index].push_back({std::move(work)});
  } else {
    stream->work_queue->work.push_back(std::move(work));
  }
  return cudaSuccess;
}

}  // namespace emulation

using namespace emulation;

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
  return enqueue_work(stream, [=] {
    std::memset(target, value, bytes);
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, int,
                            cudaStream_t stream) {
  const cudaError_t status = enqueue_work(stream, [=] {
    std::memcpy(target, source, bytes);
    return cudaSuccess;
  });
  // A copy to pageable memory is synchronous.
  return status != cudaSuccess || is_registered(target) ? status : cudaStreamSynchronize(stream);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int) {
  if (const cudaError_t status = record_call()) return status;
  *stream = new Stream;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const std::unique_ptr<Stream> owned_stream(stream);
  return cudaStreamSynchronize(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const Lock lock(api_mutex);
  if (stream->capture)
    return invalidate_capture(*stream->capture, cudaErrorStreamCaptureUnsupported);
  return drain_queue(*stream->work_queue, stream->work_queue->get_enqueued_count());
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, int) {
  const Lock lock(api_mutex);
  if (const cudaError_t status = check_stream(stream)) return status;
  if (!event->capture) {
    if (stream->capture)
      return invalidate_capture(*stream->capture, cudaErrorStreamCaptureIsolation);
    stream->work_queue->work.push_back(
        [awaited_queue = event->work_queue, end_count = event->task_count] {
          return drain_queue(*awaited_queue, end_count);
        });
    return cudaSuccess;
  }
  Capture& capture = *event->capture;
  if (capture.streams.empty()) return cudaErrorCapturedEvent;
  if (!stream->capture) {
    stream->capture = event->capture;
    stream->list_index = capture.task_lists.size();
    capture.task_lists.emplace_back();
    capture.streams.push_back(stream);
  }
  if (stream->capture != event->capture)
    return invalidate_capture(capture, cudaErrorStreamCaptureMerge);
  capture.task_lists[stream->list_index].push_back({nullptr, event->list_index, event->task_count});
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int) {
  const Lock lock(api_mutex);
  if (const cudaError_t status = check_stream(stream)) return status;
  if (stream->capture) return cudaErrorStreamCaptureUnsupported;
  stream->capture = std::make_shared<Capture>(Capture{TaskLists(1), {stream}});
  stream->list_index = 0;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const Lock lock(api_mutex);
  *graph = nullptr;
  const std::shared_ptr<Capture> capture = stream->capture;
  if (!capture) return cudaErrorInvalidValue;
  if (stream->list_index != 0) return invalidate_capture(*capture, cudaErrorStreamCaptureUnmatched);
  for (Stream* captured_stream : capture->streams) captured_stream->capture = nullptr;
  capture->streams.clear();
  if (capture->invalidated) return cudaErrorStreamCaptureInvalidated;
  if (!is_joined(capture->task_lists)) return cudaErrorStreamCaptureUnjoined;
  *graph = new Graph{std::make_shared<TaskLists>(std::move(capture->task_lists))};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, int) {
  if (const cudaError_t status = record_call()) return status;
  *executable = new Graph(*graph);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  const Lock lock(api_mutex);
  if (stream->capture)
    return invalidate_capture(*stream->capture, cudaErrorStreamCaptureUnsupported);
  // The first launch also uploads the graph, which counts as a call.
  if (const cudaError_t status = graph->uploaded ? cudaSuccess : record_call()) return status;
  graph->uploaded = true;
  graph->run_branches_first = !graph->run_branches_first;
  return enqueue_work(stream, [graph_copy = *graph] {
    return GraphExecution(*graph_copy.task_lists).run_graph(graph_copy.run_branches_first);
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return cudaGraphDestroy(graph); }

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, int flags) {
  if (const cudaError_t status = record_call()) return status;
  *event = new Event;
  if (flags != cudaEventDisableTiming) (*event)->time = std::make_shared<Event::Time>();
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const Lock lock(api_mutex);
  if (event->device != stream->device) return cudaErrorInvalidResourceHandle;
  const cudaError_t status = enqueue_work(stream, [time = event->time] {
    if (time) *time = std::chrono::steady_clock::now();
    return cudaSuccess;
  });
  if (status != cudaSuccess) return status;
  event->capture = stream->capture;
  event->work_queue = stream->work_queue;
  event->list_index = stream->list_index;
  event->task_count = stream->capture ? stream->capture->task_lists[stream->list_index].size()
                                      : stream->work_queue->get_enqueued_count();
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const Lock lock(api_mutex);
  if (event->capture) return invalidate_capture(*event->capture, cudaErrorCapturedEvent);
  return drain_queue(*event->work_queue, event->task_count);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  const Lock lock(api_mutex);
  for (const Event* event : {start, stop}) {
    if (!event->time || !event->work_queue) return cudaErrorInvalidResourceHandle;
    if (event->work_queue->completed_count < event->task_count) return cudaErrorNotReady;
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*stop->time - *start->time).count();
  return cudaSuccess;
}

extern "C" {

JNIEXPORT jlong JNICALL Java_adastep_cuda_Emulation_getCallCount(JNIEnv*, jclass) {
  const Lock lock(api_mutex);
  return call_count;
}

JNIEXPORT void JNICALL Java_adastep_cuda_Emulation_injectFailure(JNIEnv*, jclass, jlong call_index,
                                                                 jint status) {
  const Lock lock(api_mutex);
  failing_call_index = call_index;
  injected_status = static_cast<cudaError_t>(status);
  sticky_error = cudaSuccess;
}

JNIEXPORT jlong JNICALL Java_adastep_cuda_Emulation_getPendingWorkCount(JNIEnv*, jclass,
                                                                        jlong stream) {
  const Lock lock(api_mutex);
  return static_cast<jlong>(reinterpret_cast<Stream*>(stream)->work_queue->work.size());
}
}
