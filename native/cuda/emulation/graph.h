// For tests: a captured graph, as one task list per participating stream.
#ifndef ADASTEP_EMULATION_GRAPH_H_
#define ADASTEP_EMULATION_GRAPH_H_

#include <vector>

#include "cuda_runtime.h"

namespace emulation {

// Runs `work`, or if that is empty, waits until list `list_index` has completed `task_count` tasks.
struct Task {
  std::function<cudaError_t()> work;
  size_t list_index = 0, task_count = 0;
};

// List 0 belongs to the stream that began the capture.
using TaskLists = std::vector<std::vector<Task>>;

// Runs a graph with the branches scheduled either as early or as late as possible. Two unordered
// tasks thus execute in both orders, which exposes a race between them.
class GraphExecution {
 public:
  explicit GraphExecution(const TaskLists& task_lists)
      : task_lists_(task_lists), completed_counts_(task_lists.size()) {}

  cudaError_t run_graph(bool run_branches_first) {
    while (completed_counts_[0] < task_lists_[0].size() && status_ == cudaSuccess) {
      for (size_t list_index = 1; run_branches_first && list_index < task_lists_.size();
           ++list_index) {
        while (is_ready(list_index)) advance_list(list_index, completed_counts_[list_index] + 1);
      }
      advance_list(0, completed_counts_[0] + 1);
    }
    return status_;
  }

 private:
  bool is_ready(size_t list_index) const {
    if (completed_counts_[list_index] == task_lists_[list_index].size() || status_ != cudaSuccess)
      return false;
    const Task& task = task_lists_[list_index][completed_counts_[list_index]];
    return task.work || completed_counts_[task.list_index] >= task.task_count;
  }

  void advance_list(size_t list_index, size_t task_count) {
    for (; completed_counts_[list_index] < task_count && status_ == cudaSuccess;
         ++completed_counts_[list_index]) {
      const Task& task = task_lists_[list_index][completed_counts_[list_index]];
      if (task.work) {
        status_ = task.work();
      } else {
        advance_list(task.list_index, task.task_count);
      }
    }
  }

  const TaskLists& task_lists_;
  std::vector<size_t> completed_counts_;
  cudaError_t status_ = cudaSuccess;
};

// Whether list 0 waits for the last task of every other list.
inline bool is_joined(const TaskLists& task_lists) {
  std::vector<size_t> awaited_counts(task_lists.size());
  for (const Task& task : task_lists[0]) {
    if (!task.work)
      awaited_counts[task.list_index] = std::max(awaited_counts[task.list_index], task.task_count);
  }
  for (size_t list_index = 1; list_index < task_lists.size(); ++list_index) {
    if (awaited_counts[list_index] < task_lists[list_index].size()) return false;
  }
  return true;
}

}  // namespace emulation

#endif  // ADASTEP_EMULATION_GRAPH_H_
