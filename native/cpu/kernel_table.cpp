#include "cpu/kernels.h"

namespace adastep::ADASTEP_ISA {

const KernelTable kKernelTable = {
    fill_normal,         apply_step,      sum_dae_loss,   simulate_paths,  make_convolution,
    make_linear,         make_group_norm, make_attention, make_layer_norm, make_elementwise,
    make_resize_nearest, make_pool,       make_concat,    make_transpose};

}  // namespace adastep::ADASTEP_ISA
