// The matrix multiply's loops. A tile of the product stays in registers while a panel of `b`, copied
// to lie in the first cache, meets the rows of `a`. Every element is summed in the same order,
// however the product is cut into blocks.

#include "matmul.h"
#include "simd.h"

namespace npu_bridge::NPU_VARIANT {
namespace {

constexpr int kTileRows = kLanes == 16 ? 12 : kLanes == 8 ? 6 : 4;
constexpr int kTileColumns = 2 * kLanes;
constexpr int kPanelDepth = 256;
constexpr int kPanels = 128 / kTileColumns;
// The spare row keeps the panels out of each other's sets of the cache.
using Panel = float[(kPanelDepth + 1) * kTileColumns];
constexpr int kMaxStreamedRows = 8, kStreamedColumns = 1024;
static_assert(kMaxBlockRows % kTileRows == 0);

inline int Least(int64_t a, int64_t b) { return a < b ? a : b; }

// Row k of the panel gets `count` elements of row k of `from`, and zeros.
template <int kWidth>
void Pack(const MatrixView from, int depth, int count, float* panel) {
  if (count < kWidth) std::memset(panel, 0, depth * kWidth * sizeof(float));
  if (from.column_stride == 1 && count == kWidth) {
    for (int k = 0; k < depth; ++k) {
      __builtin_prefetch(from.data + (k + 8) * from.row_stride);
      std::memcpy(panel + k * kWidth, from.data + k * from.row_stride, kWidth * sizeof(float));
    }
    return;
  }
  for (int j = 0; j < count; ++j) {
    const float* column = from.data + j * from.column_stride;
    for (int k = 0; k < depth; ++k) panel[k * kWidth + j] = column[k * from.row_stride];
  }
}

// Fills every panel at once. A narrow read from each row would miss the cache every time.
void PackSideBySide(const MatrixView from, int depth, Panel* panels) {
  for (int k = 0; k < depth; ++k) {
    for (int place = 0; place < kPanels; ++place) {
      const float* piece = from.data + k * from.row_stride + place * kTileColumns;
      __builtin_prefetch(piece + 4 * from.row_stride);
      std::memcpy(panels[place] + k * kTileColumns, piece, kTileColumns * sizeof(float));
    }
  }
}

// kStep is the distance from one element of a row of `a` to the next.
template <int kStep>
void Tile(const float* a, int64_t row_stride, const float* panel, int depth, float* c,
          int64_t c_stride, int rows, int columns, bool adds) {
  const float* a_rows[kTileRows];
  Floats left[kTileRows], right[kTileRows];
#pragma GCC unroll 12
  for (int i = 0; i < kTileRows; ++i) {
    a_rows[i] = a + (kStep > 1 ? i : Least(i, rows - 1) * row_stride);
    left[i] = right[i] = Floats{};
  }
#pragma GCC unroll 2
  for (int64_t k = 0; k < depth; ++k) {
    const Floats b_left = Load(panel + k * kTileColumns, kLanes);
    const Floats b_right = Load(panel + k * kTileColumns + kLanes, kLanes);
#pragma GCC unroll 12
    for (int i = 0; i < kTileRows; ++i) {
      const Floats x = a_rows[i][k * kStep] - Floats{};
      left[i] = MultiplyAdd(x, b_left, left[i]);
      right[i] = MultiplyAdd(x, b_right, right[i]);
    }
  }

  Floats sums[kTileRows][2];
#pragma GCC unroll 12
  for (int i = 0; i < kTileRows; ++i) sums[i][0] = left[i], sums[i][1] = right[i];
  const auto put = [adds](Floats sum, float* to, int count) __attribute__((always_inline)) {
    Store(adds ? Load(to, count) + sum : sum, to, count);
  };
  for (int i = 0; i < rows; ++i, c += c_stride) {
    if (columns == kTileColumns) {
      put(sums[i][0], c, kLanes);
      put(sums[i][1], c + kLanes, kLanes);
      continue;
    }
    put(sums[i][0], c, Least(columns, kLanes));
    if (columns > kLanes) put(sums[i][1], c + kLanes, columns - kLanes);
  }
}

// Adds kSteps rows of `b`, each times an element of a row of `a`, to that row of the sums.
template <int kRows, int kSteps>
inline void AddRows(const MatrixView a, const MatrixView b, int columns, float* sums) {
  Floats x[kRows][kSteps];
  for (int i = 0; i < kRows; ++i) {
    for (int k = 0; k < kSteps; ++k) {
      x[i][k] = a.data[i * a.row_stride + k * a.column_stride] - Floats{};
    }
  }
  const auto add = [&](int j, int count) __attribute__((always_inline)) {
    Floats y[kSteps];
#pragma GCC unroll 8
    for (int k = 0; k < kSteps; ++k) y[k] = Load(b.data + k * b.row_stride + j, count);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      Floats sum = Load(sums + i * kStreamedColumns + j, kLanes);
#pragma GCC unroll 8
      for (int k = 0; k < kSteps; ++k) sum = MultiplyAdd(x[i][k], y[k], sum);
      Store(sum, sums + i * kStreamedColumns + j, kLanes);
    }
  };
  int j = 0;
  for (; j + kLanes <= columns; j += kLanes) add(j, kLanes);
  if (j < columns) add(j, columns - j);
}

// So few rows cannot repay a copy of `b`. It is read once, in the order in which it lies.
template <int kRows>
void MultiplyStreaming(const ProductBlock& block) {
  constexpr int kSteps = 4;
  alignas(64) float sums[kRows * kStreamedColumns];
  for (int64_t j = 0; j < block.columns; j += kStreamedColumns) {
    const int columns = Least(block.columns - j, kStreamedColumns);
    for (int64_t start = 0; start < block.depth; start += kPanelDepth) {
      const int64_t end = start + Least(block.depth - start, kPanelDepth);
      std::memset(sums, 0, sizeof(sums));
      for (int64_t k = start; k < end; k += k + kSteps <= end ? kSteps : 1) {
        MatrixView a = block.a, b = block.b;
        a.data += k * a.column_stride, b.data += k * b.row_stride + j;
        (k + kSteps <= end ? AddRows<kRows, kSteps> : AddRows<kRows, 1>)(a, b, columns, sums);
      }
      for (int i = 0; i < kRows; ++i) {
        float* c = block.c + i * block.c_stride + j;
        const float* row = sums + i * kStreamedColumns;
        for (int n = 0; n < columns; ++n) c[n] = start > 0 ? c[n] + row[n] : row[n];
      }
    }
  }
}

void MultiplyFewRows(ProductBlock rest) {
  constexpr void (*kByRows[])(const ProductBlock&) = {MultiplyStreaming<1>, MultiplyStreaming<2>,
                                                      MultiplyStreaming<3>, MultiplyStreaming<4>};
  while (rest.rows > 0) {
    const int rows = Least(rest.rows, 4);
    kByRows[rows - 1](rest);
    rest.rows -= rows, rest.a.data += rows * rest.a.row_stride, rest.c += rows * rest.c_stride;
  }
}

}  // namespace

void Multiply(const ProductBlock& block) {
  if (block.rows <= kMaxStreamedRows && block.b.column_stride == 1 &&
      block.columns >= 4 * kTileColumns) {
    return MultiplyFewRows(block);
  }
  alignas(64) Panel panels[kPanels];
  alignas(64) float packed_a[kMaxBlockRows * kPanelDepth];
  const MatrixView a = block.a, b = block.b;
  const bool packs_a = a.column_stride != 1;

  for (int64_t k = 0; k < block.depth; k += kPanelDepth) {
    const int depth = Least(block.depth - k, kPanelDepth);
    const float* a_start = a.data + k * a.column_stride;
    for (int i = 0; packs_a && i < block.rows; i += kTileRows) {
      Pack<kTileRows>({a_start + i * a.row_stride, a.column_stride, a.row_stride}, depth,
                      Least(block.rows - i, kTileRows), packed_a + i * depth);
    }
    for (int64_t j = 0; j < block.columns; j += kTileColumns) {
      const int columns = Least(block.columns - j, kTileColumns);
      const MatrixView from{b.data + k * b.row_stride + j * b.column_stride, b.row_stride,
                            b.column_stride};
      const int place = j / kTileColumns % kPanels;
      float* panel = panels[place];
      if (b.column_stride != 1 || j + (kPanels - place) * kTileColumns > block.columns) {
        Pack<kTileColumns>(from, depth, columns, panel);
      } else if (place == 0) {
        PackSideBySide(from, depth, panels);
      }
      for (int i = 0; i < block.rows; i += kTileRows) {
        const auto tile = packs_a ? Tile<kTileRows> : Tile<1>;
        tile(packs_a ? packed_a + i * depth : a_start + i * a.row_stride, a.row_stride, panel, depth,
             block.c + i * block.c_stride + j, block.c_stride, Least(block.rows - i, kTileRows),
             columns, k > 0);
      }
    }
  }
}

}  // namespace npu_bridge::NPU_VARIANT
