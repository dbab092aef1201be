// The fused path of adastep.h. It writes 4 bytes per particle, and reads only the cached rows.
#include "common/path.h"
#include "launch.cuh"

namespace adastep::cuda {
namespace {

// A thread's particles share each load of a row.
constexpr int kParticlesPerThread = 4;

__global__ void __launch_bounds__(kThreadsPerBlock) simulate_paths(adastep_path_args args) {
  const int64_t element_count = args.batch.elements,
                particle_count = args.batch.count * element_count;
  const int64_t first_particle =
      int64_t{blockIdx.x} * (kThreadsPerBlock * kParticlesPerThread) + threadIdx.x;
  if (first_particle >= particle_count) return;
  // Particles past the end of the batch are simulated but not stored.
  Particle<float> particles[kParticlesPerThread];
#pragma unroll
  for (int p = 0; p < kParticlesPerThread; ++p) {
    const int64_t particle_index = first_particle + p * kThreadsPerBlock,
                  sample_index = particle_index / element_count;
    const int64_t element = particle_index - sample_index * element_count;
    const uint64_t sample = static_cast<uint64_t>(args.batch.first) + sample_index;
    particles[p] = {static_cast<uint32_t>(element), static_cast<uint32_t>(sample),
                    static_cast<uint32_t>(sample >> 32), args.centre[element], 0.0f};
  }
  simulate_path(args, particles);
#pragma unroll
  for (int p = 0; p < kParticlesPerThread; ++p) {
    if (first_particle + p * kThreadsPerBlock < particle_count)
      args.out[first_particle + p * kThreadsPerBlock] = particles[p].x;
  }
}

}  // namespace
}  // namespace adastep::cuda

using namespace adastep::cuda;

int adastep_cuda_path(adastep_address queue, const adastep_path_args* args) {
  const int64_t particle_count = args->batch.count * args->batch.elements;
  return launch_kernel(get_queue(queue), simulate_paths,
                       {ceil_div<int64_t>(particle_count, kThreadsPerBlock * kParticlesPerThread)},
                       *args);
}
