// For tests: the matrix instructions, computed once for a whole warp, with the fragment layouts
// that the PTX manual gives them. In those, lane 4 g + t holds columns 2 t and 2 t + 1 of row g.
#include "matrix_instructions.h"

#include <immintrin.h>

#include "swizzle.cuh"

namespace emulation {
namespace {

using Floats8 [[gnu::vector_size(32)]] = float;

// An A operand of 16x16, or a column of sums: [column][0] has rows 0 to 7, and [1] the others.
using Column = std::array<Floats8, 2>;
using Matrix = std::array<Column, 16>;

void convert_halves(const void* source, int count, float* target) {
  const auto* halves = static_cast<const __half*>(source);
#ifdef __F16C__
  for (int i = 0; i < count; i += 4) {
    _mm_storeu_ps(target + i,
                  _mm_cvtph_ps(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(halves + i))));
  }
#else
  for (int i = 0; i < count; ++i) target[i] = static_cast<float>(halves[i]);
#endif
}

// Stores the four `fragments` of `lane`: top left, bottom left, top right, bottom right.
void scatter_fragments(const uint32_t* fragments, int lane, Matrix& a) {
  float values[8];
  convert_halves(fragments, 8, values);
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) a[i / 4 * 8 + lane % 4 * 2 + i % 2][i / 2 % 2][lane / 4] = values[i];
}

// Adds the product of `a` and the 16 values of `b` to `column` of a warp's accumulators, in which a
// lane has 4 of every 8 columns.
void add_column(const Matrix& a, const float* b, int column, float* const (&accumulators)[32]) {
  Column sums{};
#pragma GCC unroll 16
  for (int k = 0; k < 16; ++k) sums = {sums[0] + a[k][0] * b[k], sums[1] + a[k][1] * b[k]};
#pragma GCC unroll 8
  for (int g = 0; g < 8; ++g) {
    float* target = accumulators[4 * g + column % 8 / 2] + column / 8 * 4 + column % 2;
    target[0] += sums[0][g];
    target[2] += sums[1][g];
  }
}

void read_row(const char* shared, uint64_t descriptor, bool is_transposed, uint32_t row,
              float (&values)[16]) {
  using adastep::cuda::swizzle_address;
  if (descriptor >> 46 != 1 << 16) __builtin_trap();  // the 128-byte swizzle, and no base offset
  const uint32_t start = (descriptor & 0x3fff) << 4;
  const uint32_t leading_offset = (descriptor >> 16 & 0x3fff) << 4;
  const uint32_t stride = (descriptor >> 32 & 0x3fff) << 4;
  if (is_transposed) {
    for (uint32_t k = 0; k < 16; ++k) {
      const uint32_t offset =
          k / 8 * stride + k % 8 * 128 + row / 64 * leading_offset + row % 64 * 2;
      values[k] = static_cast<float>(
          *reinterpret_cast<const __half*>(shared + swizzle_address(start + offset)));
    }
  } else {
    // The swizzle keeps groups of 8 elements contiguous.
    for (uint32_t k = 0; k < 16; k += 8) {
      convert_halves(shared + swizzle_address(start + row / 8 * stride + row % 8 * 128 + 2 * k), 8,
                     values + k);
    }
  }
}

}  // namespace

void execute_ldmatrix(const WarpOperands<LdmatrixOperands>& lanes, bool is_transposed) {
  for (int matrix = 0; matrix < 4; ++matrix) {
    uint16_t elements[8][8], transposed_elements[8][8];
    for (int row = 0; row < 8; ++row) std::memcpy(elements[row], lanes[8 * matrix + row].row, 16);
    if (is_transposed) {
#pragma GCC unroll 64
      for (int i = 0; i < 64; ++i) transposed_elements[i / 8][i % 8] = elements[i % 8][i / 8];
    }
    const uint16_t* source = is_transposed ? transposed_elements[0] : elements[0];
    for (int lane = 0; lane < 32; ++lane)
      std::memcpy(lanes[lane].fragments + matrix, source + 2 * lane, 4);
  }
}

void execute_mma(const WarpOperands<MmaOperands>& lanes) {
  Matrix a;
  float b[8][16];
  float* accumulators[32];
  for (int lane = 0; lane < 32; ++lane) {
    scatter_fragments(lanes[lane].a, lane, a);
    float values[4];
    convert_halves(lanes[lane].b, 4, values);
    for (int i = 0; i < 4; ++i) b[lane / 4][i / 2 * 8 + lane % 4 * 2 + i % 2] = values[i];
    accumulators[lane] = lanes[lane].sums;
  }
  for (int column = 0; column < 8; ++column) add_column(a, b[column], column, accumulators);
}

void execute_wgmma(const std::array<const WgmmaOperands*, 32>& lanes, const char* shared) {
  const WgmmaOperands& product = *lanes[0];
  Matrix a;
  float* accumulators[32];
  for (int lane = 0; lane < 32; ++lane) {
    const WgmmaOperands& operands = *lanes[lane];
    // All lanes must pass the same descriptors.
    if (operands.a_descriptor != product.a_descriptor ||
        operands.b_descriptor != product.b_descriptor ||
        operands.accumulate != product.accumulate) {
      __builtin_trap();
    }
    if (product.a_descriptor == 0) scatter_fragments(operands.a.data(), lane, a);
    accumulators[lane] = operands.sums;
    if (!product.accumulate) std::fill_n(operands.sums, 128, 0.0f);
  }
  float values[16];
  for (uint32_t row = 0; row < 16 && product.a_descriptor != 0; ++row) {
    read_row(shared, product.a_descriptor, false, threadIdx.x % 128 / 32 * 16 + row, values);
    for (int k = 0; k < 16; ++k) a[k][row / 8][row % 8] = values[k];
  }
  for (int column = 0; column < 256; ++column) {
    read_row(shared, product.b_descriptor, product.is_b_transposed, column, values);
    add_column(a, values, column, accumulators);
  }
}

}  // namespace emulation
