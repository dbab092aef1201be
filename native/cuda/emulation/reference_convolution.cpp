// For tests: the reference convolution that replaces cuDNN and cuBLASLt in ReferenceLibraries.java.
#include <jni.h>

#include <vector>

#include "tensor.cuh"

namespace {

struct Convolution {
  jlong image_count, height, width, channels;
  jlong output_channels, filter_height, filter_width, stride, pad_top, pad_left;
  jlong input, filter, bias, residual, output;
};

template <typename T>
std::vector<float> read_floats(jlong address, jlong element_count) {
  std::vector<float> values(static_cast<size_t>(element_count));
  const T* source = reinterpret_cast<const T*>(address);
  for (jlong i = 0; source != nullptr && i < element_count; ++i)
    values[i] = static_cast<float>(source[i]);
  return values;
}

// Like the libraries' fast engines, it requires `element_count` to be a multiple of eight.
float compute_dot_product(const float* a, const float* b, jlong element_count) {
  if (element_count % 8 != 0) return NAN;
  float sums[8] = {};
  for (jlong i = 0; i < element_count; i += 8) {
    for (int j = 0; j < 8; ++j) sums[j] += a[i + j] * b[i + j];
  }
  return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

template <typename T>
void compute_reference_convolution(const Convolution& args, float residual_scale,
                                   bool has_tanh_gelu) {
  const jlong height = (args.height + 2 * args.pad_top - args.filter_height) / args.stride + 1;
  const jlong width = (args.width + 2 * args.pad_left - args.filter_width) / args.stride + 1;
  const jlong pixel_count = args.image_count * height * width;
  const auto input =
      read_floats<T>(args.input, args.image_count * args.height * args.width * args.channels);
  const auto filter = read_floats<T>(
      args.filter, args.output_channels * args.filter_height * args.filter_width * args.channels);
  const auto bias = read_floats<T>(args.bias, args.output_channels);
  const auto residual = read_floats<T>(args.residual, pixel_count * args.output_channels);
  std::vector<float> patch(
      static_cast<size_t>(args.filter_height * args.filter_width * args.channels));
  const auto patch_size = static_cast<jlong>(patch.size());
  for (jlong pixel = 0; pixel < pixel_count; ++pixel) {
    std::fill(patch.begin(), patch.end(), 0.0f);
    for (jlong tap = 0; tap < args.filter_height * args.filter_width; ++tap) {
      const jlong y = pixel / width % height * args.stride + tap / args.filter_width - args.pad_top;
      const jlong x = pixel % width * args.stride + tap % args.filter_width - args.pad_left;
      if (y < 0 || y >= args.height || x < 0 || x >= args.width) continue;
      const jlong input_offset =
          ((pixel / (height * width) * args.height + y) * args.width + x) * args.channels;
      std::copy_n(&input[input_offset], args.channels, &patch[tap * args.channels]);
    }
    for (jlong k = 0; k < args.output_channels; ++k) {
      const jlong output_index = pixel * args.output_channels + k;
      float sum = compute_dot_product(patch.data(), &filter[k * patch_size], patch_size) + bias[k] +
                  residual_scale * residual[output_index];
      if (has_tanh_gelu)
        sum *= 0.5f + 0.5f * tanhf(0.79788456f * (sum + 0.044715f * sum * sum * sum));
      reinterpret_cast<T*>(args.output)[output_index] = static_cast<T>(sum);
    }
  }
}

}  // namespace

extern "C" JNIEXPORT jint JNICALL Java_adastep_cuda_ReferenceLibraries_computeConvolution(
    JNIEnv* env, jclass, jlong stream, jboolean is_half, jlongArray fields, jfloat residual_scale,
    jboolean has_tanh_gelu) {
  Convolution convolution;
  env->GetLongArrayRegion(fields, 0, sizeof convolution / sizeof(jlong),
                          reinterpret_cast<jlong*>(&convolution));
  return emulation::enqueue_work(reinterpret_cast<cudaStream_t>(stream), [=] {
    (is_half ? compute_reference_convolution<__half>
             : compute_reference_convolution<float>)(convolution, residual_scale, has_tanh_gelu);
    return cudaSuccess;
  });
}
