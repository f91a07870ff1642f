// What the matrix multiply hands to the vector loop.
#pragma once

#include <cstdint>

#include "cpu_variant.h"

namespace npu_bridge {

// Element (i, j) is at data[i * row_stride + j * column_stride]. One of the strides is 1.
struct MatrixView {
  const float* data;
  int64_t row_stride, column_stride;
};

// A block of the product, with the rows of `a` and the columns of `b` that it needs.
struct ProductBlock {
  MatrixView a, b;
  float* c;
  int64_t c_stride;
  int64_t rows, columns, depth;
};

constexpr int kMaxBlockRows = 192;

// `rows` is at most kMaxBlockRows, and `depth` at least 1.
NPU_DECLARE_PER_VARIANT(void Multiply(const ProductBlock& block))

}  // namespace npu_bridge
