// Copies parts of a product's operands to where its tiles read them fastest, and notes their peak.
#pragma once

#include "peak.h"
#include "product.h"

namespace npu_bridge::NPU_VARIANT {

constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
constexpr int kTileColumns = kTileVectors * kLanes;
constexpr int kPanelFloats = kDepthStep * kTileColumns;

inline int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }

// Counts through the places of a grid of images without dividing.
struct Place {
  Place(int64_t index, int64_t high, int64_t wide)
      : image(index / wide / high),
        y(index / wide % high),
        x(index % wide),
        high(high),
        wide(wide) {}

  void Advance() {
    if (++x < wide) return;
    x = 0;
    if (++y == high) y = 0, ++image;
  }

  int64_t image, y, x, high, wide;
};

// Both may write up to a vector past the end.
inline Peak CopyRun(const float* from, int64_t count, float* to, Peak peak) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Store(peak.See(Load(from + i, kLanes)), to + i, kLanes);
  if (i < count) Store(peak.See(LoadFew(from + i, count - i)), to + i, kLanes);
  return peak;
}

inline void ZeroRun(int64_t count, float* to) {
  for (int64_t i = 0; i < count; i += kLanes) Store(Floats{}, to + i, kLanes);
}

// Reads the same columns of one patch after another.
class PatchReader {
 public:
  PatchReader(const Patches& patches, int64_t row, int64_t column, int64_t count)
      : a_(patches),
        place_(row, a_.down.places, a_.across.places),
        first_(column, a_.across.taps, a_.channels),
        count_(count) {}

  Peak Read(float* to, Peak peak) {
    const Axis &down = a_.down, &across = a_.across;
    const int64_t top = down.first + place_.y * down.stride;
    const int64_t left = across.first + place_.x * across.stride;
    const bool is_one_run = across.step == 1 && left >= 0 && left + across.taps <= across.pixels;
    int64_t tap_y = first_.image, tap_x = first_.y, channel = first_.x;
    for (int64_t done = 0; done < count_; channel = 0) {
      const int64_t y = top + tap_y * down.step, x = left + tap_x * across.step;
      const int64_t taps = is_one_run ? across.taps - tap_x : 1;
      const int64_t count = Least(taps * a_.channels - channel, count_ - done);
      const bool is_inside = y >= 0 && y < down.pixels && x >= 0 && x < across.pixels;
      const int64_t pixel = (place_.image * down.pixels + y) * across.pixels + x;
      if (is_inside) {
        peak = CopyRun(a_.data + pixel * a_.channels + channel, count, to + done, peak);
      } else {
        ZeroRun(count, to + done);
      }
      done += count;
      if ((tap_x += taps) == across.taps) tap_x = 0, ++tap_y;
    }
    place_.Advance();
    return peak;
  }

 private:
  const Patches a_;
  Place place_;
  const Place first_;  // The tap and the channel of the first column.
  const int64_t count_;
};

inline void Transpose(Floats (&square)[kLanes]) {
  Bits32 low, high;
  for (int i = 0; i < kLanes; ++i) low[i] = i / 2 + i % 2 * kLanes, high[i] = low[i] + kLanes / 2;
#pragma GCC unroll 4
  for (int round = 1; round < kLanes; round *= 2) {
    Floats mixed[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = __builtin_shuffle(square[i], square[i + kLanes / 2], low);
      mixed[2 * i + 1] = __builtin_shuffle(square[i], square[i + kLanes / 2], high);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) square[i] = mixed[i];
  }
}

inline float* InPanels(float* panels, int64_t row, int64_t column) {
  return panels + column / kTileColumns * kPanelFloats + row * kTileColumns + column % kTileColumns;
}

inline Peak PackRows(const float* from, int64_t stride, int depth, int columns, float* panels,
                     Peak peak) {
  for (int k = 0; k < depth; ++k, from += stride) {
    int j = 0;
    for (; j + kLanes <= columns; j += kLanes) {
      __builtin_prefetch(from + 4 * stride + j, 0, 2);
      Store(peak.See(Load(from + j, kLanes)), InPanels(panels, k, j), kLanes);
    }
    if (j == columns) continue;
    Store(peak.See(LoadFew(from + j, columns - j)), InPanels(panels, k, j), kLanes);
  }
  return peak;
}

// Up to a vector of columns, each of which lies in one run.
inline Peak PackColumns(const float* from, int64_t stride, int depth, int columns, float* to,
                        Peak peak) {
  Floats square[kLanes];
  int k = 0;
  for (; columns == kLanes && k + kLanes <= depth; k += kLanes) {
#pragma GCC unroll 16
    for (int j = 0; j < kLanes; ++j) {
      __builtin_prefetch(from + (j + kLanes) * stride + k, 0, 2);
      square[j] = peak.See(Load(from + j * stride + k, kLanes));
    }
    Transpose(square);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) Store(square[i], to + (k + i) * kTileColumns, kLanes);
  }
  for (; k < depth; k += kLanes) {
    const int count = Least(depth - k, kLanes);
    for (int j = 0; j < kLanes; ++j) {
      square[j] = j < columns ? peak.See(LoadFew(from + j * stride + k, count)) : Floats{};
    }
    Transpose(square);
    for (int i = 0; i < count; ++i) Store(square[i], to + (k + i) * kTileColumns, kLanes);
  }
  return peak;
}

// Each panel gets a tile's width of `b`, row after row. Zeros fill its last vector.
inline Peak PackWeights(const Product& product, int64_t row, int depth, int64_t column, int columns,
                        float* panels, Peak peak) {
  const Weights& b = product.b;
  if (!b.is_transposed) {
    return PackRows(b.data + row * b.stride + column, b.stride, depth, columns, panels, peak);
  }
  const int64_t run = product.a.is_transposed ? b.stride : product.a.channels;
  for (int k = 0, count; k < depth; k += count) {
    const Place tap(row + k, product.a.across.taps, run);
    const float* from = b.data + tap.image * b.tap_down + tap.y * b.tap_across + tap.x;
    count = Least(run - tap.x, depth - k);
    for (int j = 0; j < columns; j += kLanes) {
      peak = PackColumns(from + (column + j) * b.stride, b.stride, count,
                         Least(columns - j, kLanes), InPanels(panels, k, j), peak);
    }
  }
  return peak;
}

}  // namespace npu_bridge::NPU_VARIANT
