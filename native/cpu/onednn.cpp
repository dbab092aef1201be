// Each part is a band of rows of one image, which oneDNN runs on the calling thread. oneDNN thus
// creates no threads, and the primitives are independent of the batch size.
#include "cpu/onednn.h"

#include <dlfcn.h>

#include <atomic>
#include <cmath>
#include <memory>
#include <stdexcept>
#include <vector>

#include "oneapi/dnnl/dnnl.h"

extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int);

// Resolves `function` once per call site, because dlsym takes a global lock.
#define RESOLVE(function)                                                                        \
  ([] {                                                                                          \
    static const auto symbol = reinterpret_cast<decltype(&function)>(dlsym(library, #function)); \
    return symbol;                                                                               \
  }())

// Calls `function`, whose first argument receives a new `type`, and returns an owning handle.
#define CREATE(type, function, ...) \
  create_handle(RESOLVE(type##_destroy), RESOLVE(function), ##__VA_ARGS__)

namespace adastep::onednn {
namespace {

std::atomic<void*> library;

void check_status(dnnl_status_t status) {
  if (status != dnnl_success) throw std::runtime_error("oneDNN call did not return dnnl_success");
}

template <class T>
using Handle = std::shared_ptr<T>;

template <class T, class Function, class... Arguments>
Handle<T> create_handle(dnnl_status_t (*destroy)(T*), Function function, Arguments... arguments) {
  T* object = nullptr;
  check_status(function(&object, arguments...));
  return {object, destroy};
}

class SingleThreadScope {
 public:
  SingleThreadScope() { RESOLVE(omp_set_num_threads)(1); }
  ~SingleThreadScope() { RESOLVE(omp_set_num_threads)(previous_thread_count_); }

 private:
  const int previous_thread_count_ = RESOLVE(omp_get_max_threads)();
};

Handle<dnnl_memory_desc> make_layout(std::vector<dnnl_dim_t> sizes, dnnl_format_tag_t format_tag) {
  return CREATE(dnnl_memory_desc, dnnl_memory_desc_create_with_tag, sizes.size(), sizes.data(),
                dnnl_f32, format_tag);
}

struct Primitive {
  Handle<dnnl_primitive_desc> descriptor;
  Handle<dnnl_primitive> handle;

  explicit Primitive(Handle<dnnl_primitive_desc> primitive_descriptor)
      : descriptor(primitive_descriptor),
        handle(CREATE(dnnl_primitive, dnnl_primitive_create, primitive_descriptor.get())) {}

  const_dnnl_memory_desc_t get_layout(int argument_id) const {
    return RESOLVE(dnnl_primitive_desc_query_md)(descriptor.get(), dnnl_query_exec_arg_md,
                                                 argument_id);
  }

  int64_t count_floats(int argument_id) const {
    return (RESOLVE(dnnl_memory_desc_get_size)(get_layout(argument_id)) + 3) / 4;
  }

  void execute_on_engine(dnnl_engine_t engine,
                         std::vector<std::pair<int, const float*>> tensors) const {
    std::vector<Handle<dnnl_memory>> memories;
    std::vector<dnnl_exec_arg_t> arguments;
    for (const auto& [argument_id, data] : tensors) {
      memories.push_back(CREATE(dnnl_memory, dnnl_memory_create, get_layout(argument_id), engine,
                                const_cast<float*>(data)));
      arguments.push_back({argument_id, memories.back().get()});
    }
    const auto stream = CREATE(dnnl_stream, dnnl_stream_create, engine, dnnl_stream_default_flags);
    check_status(RESOLVE(dnnl_primitive_execute)(handle.get(), stream.get(), arguments.size(),
                                                 arguments.data()));
    check_status(RESOLVE(dnnl_stream_wait)(stream.get()));
  }
};

// Layer methods return no status, so a failure after creation writes NaN for the sampler to report.
class Convolution final : public Layer {
  struct Band {
    int64_t input_top, output_top, row_count;
    Primitive primitive;
  };

 public:
  Convolution(const ConvolutionSpec& spec, bool use_bfloat16)
      : spec_(spec), engine_(CREATE(dnnl_engine, dnnl_engine_create, dnnl_cpu, 0)) {
    constexpr int64_t kBandPixels = 128, kMaxBands = 16;
    const int band_count = std::clamp<int64_t>(spec.out.count_pixels() / kBandPixels, 1,
                                               std::min(kMaxBands, spec.out.height));
    for (Partition band = {0, band_count}; band.part < band_count; ++band.part) {
      add_band(band.begin(spec.out.height), band.end(spec.out.height), use_bfloat16);
    }
  }

  int64_t get_packed_float_count() const override {
    return get_weight_float_count() + spec_.out.channels;
  }

  void pack_parameters(const float* weights, const float* bias, float* packed) override {
    weights_ = packed;
    bias_ = packed + get_weight_float_count();
    std::copy_n(bias, spec_.out.channels, packed + get_weight_float_count());
    try {
      const SingleThreadScope single_thread;
      const Primitive reorder(CREATE(dnnl_primitive_desc, dnnl_reorder_primitive_desc_create,
                                     make_weight_layout(dnnl_oihw).get(), engine_.get(),
                                     get_packed_layout(), engine_.get(), nullptr));
      reorder.execute_on_engine(engine_.get(), {{DNNL_ARG_FROM, weights}, {DNNL_ARG_TO, packed}});
    } catch (const std::exception&) {
      std::fill_n(packed, get_packed_float_count(), NAN);
    }
  }

  int64_t get_thread_scratch_float_count() const override { return scratch_float_count_; }

  int count_parts(Workload workload, int) const override {
    return workload.image_count * bands_.size();
  }

  void run_part(const LayerCall& call, int, Partition partition) const override {
    const Band& band = bands_[partition.part % bands_.size()];
    const int64_t image = partition.part / bands_.size();
    const Extent &in = spec_.in, &out = spec_.out;
    const float* input =
        call.first_input + (image * in.height + band.input_top) * in.width * in.channels;
    const int64_t offset = (image * out.height + band.output_top) * out.width * out.channels;
    const int64_t float_count = band.row_count * out.width * out.channels;
    if (spec_.residual_scale != 0)
      std::copy_n(call.second_input + offset, float_count, call.output + offset);
    try {
      const SingleThreadScope single_thread;
      band.primitive.execute_on_engine(engine_.get(), {{DNNL_ARG_SRC, input},
                                                       {DNNL_ARG_WEIGHTS, weights_},
                                                       {DNNL_ARG_BIAS, bias_},
                                                       {DNNL_ARG_DST, call.output + offset},
                                                       {DNNL_ARG_SCRATCHPAD, call.thread_scratch}});
    } catch (const std::exception&) {
      std::fill_n(call.output + offset, float_count, NAN);
    }
  }

 private:
  Handle<dnnl_memory_desc> make_weight_layout(dnnl_format_tag_t format_tag) const {
    return make_layout(
        {spec_.out.channels, spec_.in.channels, spec_.window.row_count, spec_.window.column_count},
        format_tag);
  }

  // All bands use the weight layout that oneDNN selected for the first band.
  const_dnnl_memory_desc_t get_packed_layout() const {
    return bands_[0].primitive.get_layout(DNNL_ARG_WEIGHTS);
  }
  int64_t get_weight_float_count() const {
    return bands_[0].primitive.count_floats(DNNL_ARG_WEIGHTS);
  }

  Handle<dnnl_primitive_attr> make_attributes(bool use_bfloat16) const {
    const auto attributes = CREATE(dnnl_primitive_attr, dnnl_primitive_attr_create);
    check_status(RESOLVE(dnnl_primitive_attr_set_scratchpad_mode)(attributes.get(),
                                                                  dnnl_scratchpad_mode_user));
    check_status(RESOLVE(dnnl_primitive_attr_set_fpmath_mode)(
        attributes.get(), use_bfloat16 ? dnnl_fpmath_mode_bf16 : dnnl_fpmath_mode_strict));
    if (spec_.residual_scale != 0) {
      const auto post_ops = CREATE(dnnl_post_ops, dnnl_post_ops_create);
      check_status(
          RESOLVE(dnnl_post_ops_append_sum)(post_ops.get(), spec_.residual_scale, 0, dnnl_f32));
      check_status(RESOLVE(dnnl_primitive_attr_set_post_ops)(attributes.get(), post_ops.get()));
    }
    return attributes;
  }

  void add_band(int64_t top, int64_t bottom, bool use_bfloat16) {
    const Extent &in = spec_.in, &out = spec_.out;
    const Window& window = spec_.window;
    const int64_t padded_bottom = (bottom - 1) * window.stride + window.row_count - window.pad_top;
    const int64_t padded_right =
        (out.width - 1) * window.stride + window.column_count - window.pad_left;
    const int64_t padded_top = top * window.stride - window.pad_top;
    const int64_t input_begin = std::max<int64_t>(padded_top, 0),
                  input_end = std::min(padded_bottom, in.height);
    const dnnl_dims_t strides = {window.stride, window.stride};
    const dnnl_dims_t padding_begin = {input_begin - padded_top, window.pad_left};
    const dnnl_dims_t padding_end = {padded_bottom - input_end,
                                     std::max<int64_t>(padded_right - in.width, 0)};
    const Primitive primitive(
        CREATE(dnnl_primitive_desc, dnnl_convolution_forward_primitive_desc_create, engine_.get(),
               dnnl_forward_inference, dnnl_convolution_direct,
               make_layout({1, in.channels, input_end - input_begin, in.width}, dnnl_nhwc).get(),
               bands_.empty() ? make_weight_layout(dnnl_format_tag_any).get() : get_packed_layout(),
               make_layout({out.channels}, dnnl_x).get(),
               make_layout({1, out.channels, bottom - top, out.width}, dnnl_nhwc).get(), strides,
               nullptr, padding_begin, padding_end, make_attributes(use_bfloat16).get()));
    scratch_float_count_ =
        std::max(scratch_float_count_, primitive.count_floats(DNNL_ARG_SCRATCHPAD));
    bands_.push_back({input_begin, top, bottom - top, primitive});
  }

  const ConvolutionSpec spec_;
  const Handle<dnnl_engine> engine_;
  std::vector<Band> bands_;
  int64_t scratch_float_count_ = 0;
  const float* weights_ = nullptr;
  const float* bias_ = nullptr;
};

}  // namespace

bool load_library(const char* path) {
  if (!library) library = dlopen(path, RTLD_NOW);
  return library != nullptr;
}

bool supports_bfloat16() {
  constexpr int kAmx = dnnl_cpu_isa_avx512_core_amx;
  return (RESOLVE(dnnl_get_effective_cpu_isa)() & kAmx) == kAmx;
}

Layer* make_convolution(const ConvolutionSpec& spec, bool use_bfloat16) {
  try {
    const SingleThreadScope single_thread;
    return new Convolution(spec, use_bfloat16);
  } catch (const std::exception&) {
    return nullptr;
  }
}

}  // namespace adastep::onednn
