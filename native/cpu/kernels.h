// The entry points of the instruction set being compiled, which kKernelTable lists.
#ifndef ADASTEP_CPU_KERNELS_H_
#define ADASTEP_CPU_KERNELS_H_

#include <new>

#include "cpu/kernel_table.h"

namespace adastep::ADASTEP_ISA {

void fill_normal(const adastep_normal_args& args, Partition partition);
void apply_step(const adastep_step_args& args, Partition partition);
void sum_dae_loss(const adastep_dae_loss_args& args, Partition partition);
void simulate_paths(const adastep_path_args& args, Partition partition);

Layer* make_convolution(const ConvolutionSpec& spec);
Layer* make_linear(const LinearSpec& spec);
Layer* make_group_norm(const GroupNormSpec& spec);
Layer* make_attention(const AttentionSpec& spec);
Layer* make_layer_norm(const LayerNormSpec& spec);
Layer* make_elementwise(const ElementwiseSpec& spec);
Layer* make_resize_nearest(const ResizeSpec& spec);
Layer* make_pool(const PoolSpec& spec);
Layer* make_concat(const ConcatSpec& spec);
Layer* make_transpose(const TransposeSpec& spec);

// Returns null if allocation fails, because no exception may cross the C interface.
template <class LayerType, class Spec>
Layer* make_layer(const Spec& spec) {
  return new (std::nothrow) LayerType(spec);
}

}  // namespace adastep::ADASTEP_ISA

#endif  // ADASTEP_CPU_KERNELS_H_
