// For tests: an asynchronous copy poisons its target immediately, and completes only when awaited.
#ifndef ADASTEP_EMULATION_CUDA_PIPELINE_PRIMITIVES_H_
#define ADASTEP_EMULATION_CUDA_PIPELINE_PRIMITIVES_H_

#include <vector>

#include "cuda_runtime.h"

namespace emulation {

struct PendingCopy {
  uint4* target;
  const uint4* source;
};

inline std::vector<PendingCopy> pending_copies[1024];

}  // namespace emulation

inline void __pipeline_memcpy_async(void* target, const void* source, size_t bytes) {
  if (bytes != sizeof(uint4)) __builtin_trap();
  std::memset(target, 0xff, bytes);
  emulation::pending_copies[threadIdx.x].push_back(
      {static_cast<uint4*>(target), static_cast<const uint4*>(source)});
}

inline void __pipeline_commit() {}

inline void __pipeline_wait_prior(size_t) {
  for (const emulation::PendingCopy& copy : emulation::pending_copies[threadIdx.x])
    *copy.target = *copy.source;
  emulation::pending_copies[threadIdx.x].clear();
}

#endif  // ADASTEP_EMULATION_CUDA_PIPELINE_PRIMITIVES_H_
