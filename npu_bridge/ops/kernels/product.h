// What matrix products and convolutions hand to the vector loop.
#pragma once

#include <cstdint>

#include "cpu_variant.h"

namespace npu_bridge {

// Place p of an axis reads pixel first + p * stride + t * step for its tap t, or zero outside.
struct Axis {
  int64_t pixels = 1, places = 1, taps = 1;
  int64_t first = 0, stride = 1, step = 1;
};

// NHWC images, seen as a matrix: a row for each place, with the channels of each of its taps.
// With the default axes, that is a plain matrix with `channels` columns.
struct Patches {
  const float* data;
  int64_t channels;
  Axis down, across;
  bool is_transposed = false;
};

// Plain, row k starts at data + k * stride. Transposed, column j starts at data + j * stride, and
// has one run of the patches' channels for each of their taps.
struct Weights {
  const float* data;
  int64_t stride;
  bool is_transposed = false;
  int64_t tap_down = 0, tap_across = 0;
};

// A row for each place of a grid of images, `high` by `wide`. The others are distances.
struct Result {
  float* data;
  int64_t image;
  int64_t high = 1, wide = 1, down = 0, across = 0;
};

struct Range {
  int64_t begin, end;
};

// c = a * b over a part of each dimension, then the bias and the ReLU.
struct Product {
  Patches a;
  Weights b;
  Result c;
  Range rows, columns, depth;
  const float* bias = nullptr;
  bool has_relu = false;
};

// Multiples of every variant's tile.
constexpr int64_t kRowStep = 6, kColumnStep = 64;
// Each element is summed in runs of this length, however the product is cut by rows and columns.
constexpr int64_t kDepthStep = 256;
constexpr int64_t kScratchFloats = 660 * kDepthStep;

// Says whether `a` and `b` were tame. `scratch` starts on a multiple of 64 bytes.
NPU_DECLARE_PER_VARIANT(bool Multiply(const Product& product, float* scratch))

}  // namespace npu_bridge
