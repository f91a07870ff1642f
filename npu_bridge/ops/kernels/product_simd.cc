// The product's loops. A tile of the result stays in registers while a few rows of `a` meet a panel
// of `b` from the second cache.

#include "product_packing.h"

namespace npu_bridge::NPU_VARIANT {
namespace {

constexpr int kTileRows = kRowStep;
// The CPUs that lack AVX-512 have smaller caches.
constexpr int kBlockColumns = kLanes == 16 ? 512 : 256;
// The distance between packed rows of `a`, with room for a copy's overrun.
constexpr int kRowFloats = kDepthStep + 16;
// A transposed `a` is packed for several tiles at once, to read it in long runs.
constexpr int kGroupRows = 144;
constexpr int kMaxStreamedRows = 4, kStreamedColumns = 1024;
static_assert((kBlockColumns + kGroupRows + 1) * kDepthStep <= kScratchFloats);

// Where the sums of one run of the depth go.
struct Sink {
  // Gives the value to store.
  Floats Put(Floats sum, const float* to, int64_t column, int count) const {
    if (!is_first) sum += LoadFew(to, count);
    if (!is_last) return sum;
    if (bias) sum += LoadFew(bias + column, count);
    return has_relu ? (sum > 0 ? sum : Floats{}) : sum;
  }

  void StartRun(const Product& product, int64_t k) {
    is_first = k == product.depth.begin, is_last = k + kDepthStep >= product.depth.end;
  }

  const float* bias;
  bool has_relu, is_first = true, is_last = true;
};

// Element (i, k) of the packed `a` is at a[i * kDown + k * kAcross].
template <int kVectors, int kDown, int kAcross>
void Tile(const float* a, const float* panel, int depth, float* const* rows, int row_count,
          int64_t column, int last_lanes, const Sink sink) {
  Floats sums[kTileRows][kVectors] = {};
  const auto add_products = [&](int steps) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int k = 0; k < steps; ++k, a += kAcross, panel += kTileColumns) {
      Floats b[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) b[j] = Load(panel + j * kLanes, kLanes);
#pragma GCC unroll 6
      for (int i = 0; i < kTileRows; ++i) {
        const Floats x = a[i * kDown] - Floats{};
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) sums[i][j] = MultiplyAdd(x, b[j], sums[i][j]);
      }
    }
  };
  // The result's lines are asked for a row at a time, since few requests can be under way.
  constexpr int kStepsForRow = 8;
  for (int i = 0; i < row_count && depth >= kStepsForRow; ++i, depth -= kStepsForRow) {
    for (int j = 0; j < kVectors * kLanes; j += 16) __builtin_prefetch(rows[i] + column + j, 1);
    add_products(kStepsForRow);
  }
  add_products(depth);

#pragma GCC unroll 6
  for (int i = 0; i < kTileRows; ++i) {
    if (i >= row_count) break;
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      const int count = j + 1 < kVectors ? kLanes : last_lanes;
      float* to = rows[i] + column + j * kLanes;
      StoreFew(sink.Put(sums[i][j], to, column + j * kLanes, count), to, count);
    }
  }
}

template <int kDown, int kAcross, int kVectors = kTileVectors>
auto TileOf(int vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return TileOf<kDown, kAcross, kVectors - 1>(vectors);
  }
  return &Tile<kVectors, kDown, kAcross>;
}

float* RowOf(const Result& c, const Place& place) {
  return c.data + place.image * c.image + place.y * c.down + place.x * c.across;
}

// Adds one run of the depth to some columns of all rows.
class Block {
 public:
  Block(const Product& product, int64_t k, int64_t column, float* scratch, const Sink& sink)
      : product_(product),
        k_(k),
        column_(column),
        depth_(Least(product.depth.end - k, kDepthStep)),
        columns_(Least(product.columns.end - column, kBlockColumns)),
        panels_(scratch),
        packed_a_(scratch + kBlockColumns * kDepthStep),
        place_(product.rows.begin, product.c.high, product.c.wide),
        sink_(sink) {}

  Peak Multiply(Peak peak) {
    peak = PackWeights(product_, k_, depth_, column_, columns_, panels_, peak);
    return product_.a.is_transposed ? MultiplyColumnsOfA(peak) : MultiplyRowsOfA(peak);
  }

 private:
  Peak MultiplyRowsOfA(Peak peak) {
    const auto [begin, end] = product_.rows;
    PatchReader reader(product_.a, begin, k_, depth_);
    for (int64_t row = begin; row < end; row += kTileRows) {
      const int rows = Least(end - row, kTileRows);
      for (int i = 0; i < rows; ++i) peak = reader.Read(packed_a_ + i * kRowFloats, peak);
      Tiles<kRowFloats, 1>(packed_a_, rows);
    }
    return peak;
  }

  Peak MultiplyColumnsOfA(Peak peak) {
    const auto [begin, end] = product_.rows;
    for (int64_t row = begin; row < end; row += kGroupRows) {
      const int rows = Least(end - row, kGroupRows);
      PatchReader reader(product_.a, k_, row, rows);
      for (int k = 0; k < depth_; ++k) peak = reader.Read(packed_a_ + k * kGroupRows, peak);
      for (int i = 0; i < rows; i += kTileRows) {
        Tiles<1, kGroupRows>(packed_a_ + i, Least(rows - i, kTileRows));
      }
    }
    return peak;
  }

  template <int kDown, int kAcross>
  void Tiles(const float* a, int row_count) {
    float* rows[kTileRows];
    for (int i = 0; i < row_count; ++i, place_.Advance()) rows[i] = RowOf(product_.c, place_);
    for (int j = 0; j < columns_; j += kTileColumns) {
      const int last = Least(columns_ - j, kTileColumns) - 1;
      TileOf<kDown, kAcross>(last / kLanes + 1)(a, InPanels(panels_, 0, j), depth_, rows, row_count,
                                                column_ + j, last % kLanes + 1, sink_);
    }
  }

  const Product& product_;
  const int64_t k_, column_;
  const int depth_, columns_;
  float *const panels_, *const packed_a_;
  Place place_;
  const Sink sink_;
};

// Adds kSteps rows of `b`, each times an element of a packed row of `a`, to that row of the sums.
template <int kRows, int kSteps>
inline Peak AddRows(const float* a, const float* b, int64_t stride, int columns, float* sums,
                    Peak peak) {
  Floats x[kRows][kSteps];
  for (int i = 0; i < kRows; ++i) {
    for (int k = 0; k < kSteps; ++k) x[i][k] = a[i * kRowFloats + k] - Floats{};
  }
  const auto add = [&](int j, int count) __attribute__((always_inline)) {
    Floats y[kSteps];
#pragma GCC unroll 8
    for (int k = 0; k < kSteps; ++k) y[k] = peak.See(LoadFew(b + k * stride + j, count));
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
  return peak;
}

// So few rows cannot repay a copy of `b`. It is read once, in the order in which it lies.
template <int kRows>
Peak Stream(const Product& product, int64_t row, int64_t k, float* scratch, Sink sink, Peak peak) {
  constexpr int kSteps = 4;
  float *const sums = scratch, *const a = scratch + kRows * kStreamedColumns;
  const int depth = Least(product.depth.end - k, kDepthStep);
  const int64_t stride = product.b.stride;
  PatchReader reader(product.a, row, k, depth);
  for (int i = 0; i < kRows; ++i) peak = reader.Read(a + i * kRowFloats, peak);

  for (int64_t column = product.columns.begin; column < product.columns.end;
       column += kStreamedColumns) {
    const int columns = Least(product.columns.end - column, kStreamedColumns);
    const float* b = product.b.data + k * stride + column;
    for (int i = 0; i < kRows; ++i) ZeroRun(columns, sums + i * kStreamedColumns);
    for (int n = 0; n < depth; n += n + kSteps <= depth ? kSteps : 1) {
      const auto add = n + kSteps <= depth ? AddRows<kRows, kSteps> : AddRows<kRows, 1>;
      peak = add(a + n, b + n * stride, stride, columns, sums, peak);
    }
    Place place(row, product.c.high, product.c.wide);
    for (int i = 0; i < kRows; ++i, place.Advance()) {
      for (int j = 0; j < columns; j += kLanes) {
        const int count = Least(columns - j, kLanes);
        float* to = RowOf(product.c, place) + column + j;
        const Floats sum = Load(sums + i * kStreamedColumns + j, kLanes);
        StoreFew(sink.Put(sum, to, column + j, count), to, count);
      }
    }
  }
  return peak;
}

bool HasFewRows(const Product& product) {
  return product.rows.end - product.rows.begin <= 2 * kMaxStreamedRows &&
         product.columns.end - product.columns.begin >= 128 && !product.a.is_transposed &&
         !product.b.is_transposed;
}

}  // namespace

bool Multiply(const Product& product, float* scratch) {
  constexpr decltype(&Stream<1>) kStreams[] = {Stream<1>, Stream<2>, Stream<3>, Stream<4>};
  const auto &rows = product.rows, &columns = product.columns, &depth = product.depth;
  Sink sink{product.bias, product.has_relu};
  Peak peak;
  if (HasFewRows(product)) {
    for (int64_t k = depth.begin; k < depth.end; k += kDepthStep) {
      sink.StartRun(product, k);
      for (int64_t row = rows.begin; row < rows.end; row += kMaxStreamedRows) {
        const auto stream = kStreams[Least(rows.end - row, kMaxStreamedRows) - 1];
        peak = stream(product, row, k, scratch, sink, peak);
      }
    }
  } else {
    for (int64_t column = columns.begin; column < columns.end; column += kBlockColumns) {
      for (int64_t k = depth.begin; k < depth.end; k += kDepthStep) {
        sink.StartRun(product, k);
        peak = Block(product, k, column, scratch, sink).Multiply(peak);
      }
    }
  }
  return peak.is_tame();
}

}  // namespace npu_bridge::NPU_VARIANT
