// The fused path kernel of adastep.h. Each lane holds one particle; only its final x is stored.
#include "common/path.h"

#include "cpu/kernels.h"
#include "cpu/simd.h"

namespace adastep::ADASTEP_ISA {
namespace {

constexpr int kVectorsPerBlock = 3;
constexpr int64_t kBlockSize = kVectorsPerBlock * kLaneCount;

}  // namespace

void simulate_paths(const adastep_path_args& args, Partition partition) {
  const int64_t element_count = args.batch.elements,
                particle_count = args.batch.count * element_count;
  const int64_t block_count = ceil_div(particle_count, kBlockSize);
  const int64_t begin = partition.begin(block_count) * kBlockSize,
                end = partition.end(block_count) * kBlockSize;
  uint64_t sample = args.batch.first + begin / element_count;
  int64_t element = begin % element_count;
  for (int64_t offset = begin; offset < end; offset += kBlockSize) {
    // Lanes past the end of the batch simulate later samples, and are not stored.
    Particle<Vec> particles[kVectorsPerBlock] = {};
    for (Particle<Vec>& particle : particles) {
      for (int lane = 0; lane < kLaneCount; ++lane) {
        particle.element[lane] = static_cast<uint32_t>(element);
        particle.sample_low[lane] = static_cast<uint32_t>(sample);
        particle.sample_high[lane] = static_cast<uint32_t>(sample >> 32);
        particle.centre[lane] = args.centre[element];
        if (++element == element_count) element = 0, ++sample;
      }
    }
    simulate_path(args, particles);
    for (int64_t v = 0; v < kVectorsPerBlock && offset + v * kLaneCount < particle_count; ++v) {
      store_vector(args.out + offset + v * kLaneCount, particles[v].x,
                   particle_count - offset - v * kLaneCount);
    }
  }
}

}  // namespace adastep::ADASTEP_ISA
