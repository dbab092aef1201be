// For tests: two small devices and their memory.
#include <cstdlib>
#include <map>
#include <mutex>

#include "cuda_runtime.h"

namespace emulation {

namespace {

constexpr int kDeviceCount = 2;
constexpr int kHostIndex = kDeviceCount;
constexpr size_t kMemoryBytes = size_t{1} << 30;
constexpr size_t kGuardBytes = 256;
constexpr size_t kMaxPoisonedBytes = 1 << 20;  // poisoning whole workspaces would be too slow
constexpr char kPoison = '\xff';               // NaN as float32 and as float16

struct Allocation {
  size_t bytes;
  int device;
};

std::mutex memory_mutex;
std::map<char*, Allocation, std::less<>> allocations;
size_t used_bytes[kDeviceCount + 1];

bool is_guard_intact(const char* guard) {
  return std::all_of(guard, guard + kGuardBytes, [](char byte) { return byte == kPoison; });
}

const Allocation* find_allocation(const void* memory) {
  const auto next_allocation = allocations.upper_bound(static_cast<const char*>(memory));
  if (next_allocation == allocations.begin()) return nullptr;
  const auto& [start, allocation] = *std::prev(next_allocation);
  return memory < start + allocation.bytes ? &allocation : nullptr;
}

cudaError_t allocate_memory(void** memory, size_t bytes, int device) {
  if (const cudaError_t status = record_call()) return status;
  const std::lock_guard lock(memory_mutex);
  void* block = nullptr;
  if (bytes > kMemoryBytes - used_bytes[device] ||
      posix_memalign(&block, kGuardBytes, bytes + 2 * kGuardBytes) != 0) {
    return cudaErrorMemoryAllocation;
  }
  char* start = static_cast<char*>(block);
  std::memset(start, kPoison, kGuardBytes + std::min(bytes, kMaxPoisonedBytes));
  std::memset(start + kGuardBytes + bytes, kPoison, kGuardBytes);
  *memory = start + kGuardBytes;
  allocations[start + kGuardBytes] = {bytes, device};
  used_bytes[device] += bytes;
  return cudaSuccess;
}

}  // namespace

bool is_registered(const void* memory) {
  const std::lock_guard lock(memory_mutex);
  return find_allocation(memory) != nullptr;
}

}  // namespace emulation

using namespace emulation;

const char* cudaGetErrorString(cudaError_t) { return "emulated failure"; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDeviceCount;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {"host emulation", 9, 0, kMemoryBytes};
  return device >= 0 && device < kDeviceCount ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  *value = attribute == cudaDevAttrMultiProcessorCount ? 4 : kSharedBytes;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDeviceCount) return cudaErrorInvalidDevice;
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  const std::lock_guard lock(memory_mutex);
  *free_bytes = kMemoryBytes - used_bytes[current_device];
  *total_bytes = kMemoryBytes;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return allocate_memory(memory, bytes, current_device);
}

cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  return allocate_memory(memory, bytes, kHostIndex);
}

cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }

// Aborts on a double free or an out-of-bounds write, because callers ignore the returned status.
cudaError_t cudaFree(void* memory) {
  const std::lock_guard lock(memory_mutex);
  const auto entry = allocations.extract(static_cast<char*>(memory));
  if (!entry || !is_guard_intact(entry.key() - kGuardBytes) ||
      !is_guard_intact(entry.key() + entry.mapped().bytes)) {
    std::abort();
  }
  used_bytes[entry.mapped().device] -= entry.mapped().bytes;
  std::free(entry.key() - kGuardBytes);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, void* memory) {
  const std::lock_guard lock(memory_mutex);
  *attributes = {cudaMemoryTypeUnregistered, nullptr};
  if (const Allocation* allocation = find_allocation(memory)) {
    *attributes = {cudaMemoryTypeDevice, allocation->device == current_device ? memory : nullptr};
  }
  return cudaSuccess;
}
