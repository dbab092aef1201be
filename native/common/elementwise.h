// The strided elementwise operation: output = function(combine(first, second)).
#ifndef ADASTEP_COMMON_ELEMENTWISE_H_
#define ADASTEP_COMMON_ELEMENTWISE_H_

#include <string.h>

#include "common/activation.h"

namespace adastep {

inline constexpr int kMaxRank = 5;

// Extends apply_activation to every adastep_activation.
template <class F>
ADASTEP_INLINE F apply_function(int64_t function, F x) {
  switch (function) {
    case ADASTEP_SIN:
      return Elementary<F>::sin(x);
    case ADASTEP_COS:
      return Elementary<F>::cos(x);
    default:
      return apply_activation(static_cast<adastep_activation>(function), x);
  }
}

// The order matches Elementwise.Combination in Java.
enum class Combination : int64_t { kFirst, kAdd, kMultiply, kGather };

// Elementwise.encodeSpec in Java writes these fields, in this order.
struct ElementwiseSpec {
  struct Operand {
    int64_t element_count;  // per sample
    int64_t is_constant;    // if nonzero, all samples read the same elements
    int64_t offset, strides[kMaxRank];
  };

  Combination combination;
  int64_t function;             // an adastep_activation
  int64_t row_count, row_size;  // of the table that kGather reads
  int64_t dimensions[kMaxRank];
  Operand operands[2];

  explicit ElementwiseSpec(const int64_t* fields) {
    memcpy(static_cast<void*>(this), fields, sizeof *this);
  }

  ADASTEP_INLINE int64_t get_channel_count() const { return dimensions[kMaxRank - 1]; }

  // Returns the index of the operand's element for channel 0 of `pixel`, a pixel index into the
  // entire batch.
  ADASTEP_INLINE int64_t locate_pixel(const Operand& operand, int64_t pixel) const {
    int64_t index = operand.offset;
    for (int axis = kMaxRank - 2; axis >= 0; --axis) {
      index += pixel % dimensions[axis] * operand.strides[axis];
      pixel /= dimensions[axis];
    }
    return index + (operand.is_constant ? 0 : pixel * operand.element_count);
  }

  ADASTEP_INLINE bool has_row(float index) const {
    return index >= 0 && static_cast<double>(index) < static_cast<double>(row_count);
  }

  template <class F>
  ADASTEP_INLINE F compute_output(F first_value, F second_value) const {
    const F x = combination == Combination::kAdd        ? first_value + second_value
                : combination == Combination::kMultiply ? first_value * second_value
                                                        : first_value;
    return apply_function(function, x);
  }
};

}  // namespace adastep

#endif  // ADASTEP_COMMON_ELEMENTWISE_H_
