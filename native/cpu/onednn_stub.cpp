// Replaces onednn.cpp on platforms without oneDNN.
#include "cpu/onednn.h"

namespace adastep::onednn {

bool load_library(const char*) { return false; }
bool supports_bfloat16() { return false; }
Layer* make_convolution(const ConvolutionSpec&, bool) { return nullptr; }

}  // namespace adastep::onednn
