// The entry points of the kernels compiled for one instruction set.
#ifndef ADASTEP_CPU_KERNEL_TABLE_H_
#define ADASTEP_CPU_KERNEL_TABLE_H_

#include "adastep_cpu.h"
#include "cpu/layer.h"

namespace adastep {

struct KernelTable {
  void (*fill_normal)(const adastep_normal_args&, Partition);
  void (*apply_step)(const adastep_step_args&, Partition);
  void (*sum_dae_loss)(const adastep_dae_loss_args&, Partition);
  void (*simulate_paths)(const adastep_path_args&, Partition);

  Layer* (*make_convolution)(const ConvolutionSpec&);
  Layer* (*make_linear)(const LinearSpec&);
  Layer* (*make_group_norm)(const GroupNormSpec&);
  Layer* (*make_attention)(const AttentionSpec&);
  Layer* (*make_layer_norm)(const LayerNormSpec&);
  Layer* (*make_elementwise)(const ElementwiseSpec&);
  Layer* (*make_resize_nearest)(const ResizeSpec&);
  Layer* (*make_pool)(const PoolSpec&);
  Layer* (*make_concat)(const ConcatSpec&);
  Layer* (*make_transpose)(const TransposeSpec&);
};

namespace portable {
extern const KernelTable kKernelTable;
}
namespace avx2 {
extern const KernelTable kKernelTable;
}
namespace avx512 {
extern const KernelTable kKernelTable;
}

}  // namespace adastep

#endif  // ADASTEP_CPU_KERNEL_TABLE_H_
