// output = activation(gamma normalise(inputs + bias) + beta), with conditioning, on one or two
// inputs that are read in place.
//
// If a slab (all pixels of a range of complete groups) fits in shared memory, the data is read once
// and written once. Otherwise, as for large images or odd channel counts, the inputs' statistics
// are computed first: by adastep_cuda_compute_statistics in an additional pass, or by the kernel
// that writes the input.
#include <cuda_pipeline_primitives.h>

#include <algorithm>
#include <numeric>

#include "group_norm.cuh"

namespace adastep::cuda {

namespace {

template <typename T>
__global__ void __launch_bounds__(kThreadsPerBlock) normalise_slabs(Norm<T> norm, Tiling tiling) {
  constexpr int N = kPackSize<T>;
  __shared__ Moments moments[kMaxColumns * N];
  __shared__ NormCoefficients coefficients[kMaxColumns * N];
  const Column column(tiling, N, norm.output.get_pixel_count());
  const int slab_width = min(tiling.slab_width, norm.output.channels - column.slab_start);
  const int offset = column.channel - column.slab_start;
  T* slab = reinterpret_cast<T*>(dynamic_shared_memory);

  wait_for_previous_kernel();
  // All copies of the slab are issued before the wait.
  if (offset < slab_width) {
    const T* input = norm.get_input(column.image, column.channel);
    const int stride = norm.get_input_stride(column.channel);
    for (int pixel = column.begin; pixel < column.end; pixel += column.step) {
      __pipeline_memcpy_async(slab + pixel * slab_width + offset, input + pixel * stride, 16);
    }
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();

  Sums sums[N] = {};
  if (offset < slab_width) {
    float pivots[N];
    load_pack(slab + offset, pivots);
#pragma unroll 4
    for (int pixel = column.begin; pixel < column.end; pixel += column.step) {
      float values[N];
      load_pack(slab + pixel * slab_width + offset, values);
      add_pixel(values, pivots, sums);
    }
  }
  reduce_columns(tiling, sums, [&](int i, Sums total) {
    if (i >= slab_width) return;
    const Moments channel_moments =
        compute_moments(static_cast<float>(slab[i]), total, norm.output.get_pixel_count());
    moments[i] = norm.add_bias(column.image, column.slab_start + i, channel_moments);
  });
  __syncthreads();

  for (int i = get_thread_index(); i < slab_width; i += static_cast<int>(blockDim.x)) {
    const Moments group_moments =
        compute_group_moments(i, norm.group_width, [&](int j) { return moments[j]; });
    coefficients[i] = compute_coefficients(norm.load_affine(column.image, column.slab_start + i),
                                           group_moments, norm.epsilon);
  }
  __syncthreads();

  if (offset < slab_width)
    apply_norm<1, T, N>(norm, column, slab + offset, slab_width, coefficients + offset);
}

// Each block first computes its slab's coefficients from the statistics.
template <typename T, int N>
__global__ void __launch_bounds__(kThreadsPerBlock)
    normalise_with_statistics(Norm<T> norm, Tiling tiling, const Moments* first_moments,
                              const Moments* second_moments) {
  __shared__ NormCoefficients coefficients[kMaxColumns * N];
  const Column column(tiling, N, norm.output.get_pixel_count());
  const int image = column.image;
  const int channels = norm.output.channels;
  const int thread_channel = column.slab_start + get_thread_index();
  wait_for_previous_kernel();
  if (get_thread_index() < tiling.slab_width && thread_channel < channels) {
    const Moments group_moments =
        compute_group_moments(thread_channel, norm.group_width, [&](int channel) {
          const int second_channel = channel - norm.first.channels;
          return norm.add_bias(image, channel,
                               second_channel < 0
                                   ? first_moments[image * norm.first.stride + channel]
                                   : second_moments[image * norm.second.stride + second_channel]);
        });
    coefficients[get_thread_index()] =
        compute_coefficients(norm.load_affine(image, thread_channel), group_moments, norm.epsilon);
  }
  __syncthreads();

  if (column.channel < channels) {
    apply_norm<4, T, N>(norm, column, norm.get_input(image, column.channel),
                        norm.get_input_stride(column.channel),
                        coefficients + (column.channel - column.slab_start));
  } else if (column.channel < norm.output.stride) {
    const float zeros[N] = {};
    for (int pixel = column.begin; pixel < column.end; pixel += column.step) {
      store_pack(zeros, norm.output.get_pixel(image, pixel) + column.channel);
    }
  }
}

template <typename T>
struct TensorSource {
  Tensor<T> tensor;

  __device__ void load_values(int image, int pixel, int channel,
                              float (&values)[kPackSize<T>]) const {
    load_pack(tensor.get_pixel(image, pixel) + channel, values);
  }

  __device__ void store_values(int, int, int, const float (&)[kPackSize<T>]) const {}
};

template <typename T>
bool has_complete_packs(const Norm<T>& norm) {
  return norm.first.channels % kPackSize<T> == 0 && norm.output.channels == norm.output.stride;
}

// Reserves shared memory for the kernel's static arrays, and on large GPUs for a second block.
int get_max_slab_byte_count(const Queue& queue) {
  return std::min(queue.shared_bytes - 8 * 1024, 96 * 1024);
}

template <typename T>
int64_t get_slab_byte_count(const Norm<T>& norm, int slab_width) {
  return int64_t{norm.output.get_pixel_count()} * (slab_width / kPackSize<T>)*16;
}

// Returns the number of channels per slab, or 0 if no slab fits in shared memory.
template <typename T>
int choose_slab_width(const Queue& queue, const Norm<T>& norm) {
  constexpr int N = kPackSize<T>;
  const auto is_within_limits = [&](int slab_width) {
    return slab_width <= kMaxColumns * N &&
           get_slab_byte_count(norm, slab_width) <= get_max_slab_byte_count(queue);
  };
  // Memory sectors have 32 bytes, so a slab of two 16-byte accesses per pixel must fit.
  int slab_width = std::lcm(norm.group_width, N);
  if (!has_complete_packs(norm) || !is_within_limits(std::max(slab_width, 2 * N))) return 0;
  const Tensor<T>& output = norm.output;
  while (is_within_limits(2 * slab_width) && 2 * slab_width <= output.channels &&
         int64_t{output.image_count} * ceil_div(output.channels, 2 * slab_width) >=
             queue.multiprocessor_count) {
    slab_width *= 2;
  }
  return slab_width;
}

template <typename T>
cudaError_t launch_slabs(const Queue& queue, const Norm<T>& norm, int slab_width) {
  const Tensor<T>& output = norm.output;
  int column_count = 1;
  while (column_count * kPackSize<T> < slab_width) column_count *= 2;
  const Tiling tiling{slab_width, ceil_div(output.channels, slab_width), column_count,
                      output.get_pixel_count(), 1};
  Grid grid = make_tiling_grid(tiling, output.image_count);
  // At least four pixels per thread, so that the shuffles do not dominate.
  grid.thread_count =
      std::min(kThreadsPerBlock,
               ceil_div(output.get_pixel_count() * column_count, 4 * kWarpSize) * kWarpSize);
  grid.shared_bytes = static_cast<int>(get_slab_byte_count(norm, slab_width));
  return launch_kernel(queue, normalise_slabs<T>, grid.allow_dependent_launch(), norm, tiling);
}

template <typename T, int N>
cudaError_t launch_with_statistics(const Queue& queue, const Norm<T>& norm,
                                   const adastep_cuda_group_norm_args& args) {
  const Tiling tiling = make_chunked_tiling<N>(norm.output, 2 * kMinChunkPixels);
  return launch_kernel(queue, normalise_with_statistics<T, N>,
                       make_tiling_grid(tiling, norm.output.image_count).allow_dependent_launch(),
                       norm, tiling, static_cast<const Moments*>(args.first_statistics),
                       static_cast<const Moments*>(args.second_statistics));
}

}  // namespace
}  // namespace adastep::cuda

using namespace adastep::cuda;

int64_t adastep_cuda_get_statistics_bytes(const adastep_cuda_tensor* tensor) {
  return Statistics::get_byte_count(tensor->images, tensor->height * tensor->width,
                                    tensor->channels);
}

int adastep_cuda_compute_statistics(adastep_address queue, const adastep_cuda_tensor* tensor,
                                    adastep_address statistics) {
  return dispatch_element_type(*tensor, [&](auto element) {
    using T = decltype(element);
    const Tensor<T> input(*tensor);
    return launch_statistics(get_queue(queue), input, TensorSource<T>{input}, statistics);
  });
}

int adastep_cuda_needs_statistics(adastep_address queue, const adastep_cuda_group_norm_args* args) {
  return dispatch_element_type(args->output, [&](auto element) {
    return choose_slab_width(get_queue(queue), make_norm<decltype(element)>(*args)) == 0;
  });
}

int adastep_cuda_apply_group_norm(adastep_address queue, const adastep_cuda_group_norm_args* args) {
  return dispatch_element_type(args->output, [&](auto element) {
    using T = decltype(element);
    const Norm<T> norm = make_norm<T>(*args);
    const int slab_width = choose_slab_width(get_queue(queue), norm);
    if (slab_width > 0) return launch_slabs(get_queue(queue), norm, slab_width);
    return has_complete_packs(norm)
               ? launch_with_statistics<T, kPackSize<T>>(get_queue(queue), norm, *args)
               : launch_with_statistics<T, 1>(get_queue(queue), norm, *args);
  });
}
