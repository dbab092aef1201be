// The strided elementwise operation of common/elementwise.h, with one thread per output element.
//
// The spec's indices ignore channel padding. Operands may be float16 or float32, whatever the
// output's type. The output's padding is written as zeros.
#include "common/elementwise.h"
#include "tensor.cuh"

namespace adastep::cuda {
namespace {

__device__ float load_element(const adastep_cuda_tensor& tensor, int64_t index) {
  const int64_t offset =
      index / tensor.channels * pad_channels(tensor.channels) + index % tensor.channels;
  return tensor.element_bytes == 2
             ? static_cast<float>(static_cast<const __half*>(tensor.data)[offset])
             : static_cast<const float*>(tensor.data)[offset];
}

__device__ float compute_element(const ElementwiseSpec& spec,
                                 const adastep_cuda_tensor& first_input,
                                 const adastep_cuda_tensor& second_input, int64_t pixel,
                                 int channel) {
  const auto locate_element = [&](const ElementwiseSpec::Operand& operand) {
    return spec.locate_pixel(operand, pixel) + channel * operand.strides[kMaxRank - 1];
  };
  int64_t first_index = locate_element(spec.operands[0]);
  const float second_value = spec.combination == Combination::kFirst
                                 ? 0.0f
                                 : load_element(second_input, locate_element(spec.operands[1]));
  if (spec.combination == Combination::kGather) {
    if (!spec.has_row(second_value)) return NAN;
    first_index += static_cast<int64_t>(second_value) * spec.row_size;
  }
  return spec.compute_output(load_element(first_input, first_index), second_value);
}

template <typename T>
__global__ void apply_elementwise(ElementwiseSpec spec, adastep_cuda_tensor first_input,
                                  adastep_cuda_tensor second_input, Tensor<T> output) {
  const int64_t index = get_global_thread_index();
  if (index >= int64_t{output.get_pack_count()} * kPackSize<T>) return;
  const int channel = static_cast<int>(index % output.stride);
  output.data[index] =
      static_cast<T>(channel < output.channels ? compute_element(spec, first_input, second_input,
                                                                 index / output.stride, channel)
                                               : 0.0f);
}

}  // namespace
}  // namespace adastep::cuda

using namespace adastep::cuda;

int adastep_cuda_apply_elementwise(adastep_address queue, const int64_t* spec,
                                   const adastep_cuda_tensor* first_input,
                                   const adastep_cuda_tensor* second_input,
                                   const adastep_cuda_tensor* output) {
  return dispatch_element_type(*output, [&](auto element) {
    using T = decltype(element);
    const Tensor<T> output_tensor(*output);
    return launch_kernel(
        get_queue(queue), apply_elementwise<T>,
        make_elementwise_grid(int64_t{output_tensor.get_pack_count()} * kPackSize<T>),
        adastep::ElementwiseSpec(spec), *first_input, *second_input, output_tensor);
  });
}
