// Convolution through oneDNN, which provides the bfloat16 AMX kernels.
#ifndef ADASTEP_CPU_ONEDNN_H_
#define ADASTEP_CPU_ONEDNN_H_

#include "cpu/layer.h"

namespace adastep::onednn {

// Loads the library from `path` on the first call. Returns true on success.
bool load_library(const char* path);

bool supports_bfloat16();

// Tensors are float32 even if `use_bfloat16` is true. Returns null if oneDNN rejects `spec` or
// allocation fails.
Layer* make_convolution(const ConvolutionSpec& spec, bool use_bfloat16);

}  // namespace adastep::onednn

#endif  // ADASTEP_CPU_ONEDNN_H_
