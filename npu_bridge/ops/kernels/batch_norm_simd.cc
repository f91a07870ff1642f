#include "batch_norm.h"
#include "peak.h"

namespace npu_bridge::NPU_VARIANT {
namespace {

// Calls work(offset in the block, channel, count) in the order of memory.
template <typename Work>
inline void ForEachVector(int64_t rows, int64_t channels, Work work) {
  for (int64_t row = 0; row < rows; ++row) {
    int64_t c = 0;
    for (; c + kLanes <= channels; c += kLanes) work(row * channels + c, c, kLanes);
    if (c < channels) work(row * channels + c, c, channels - c);
  }
}

#define NPU_VECTOR_WORK [&](int64_t i, int64_t c, int n) __attribute__((always_inline))

}  // namespace

void SumMoments(const float* x, int64_t rows, int64_t channels, float* sums, float* squares) {
  ForEachVector(rows, channels,
                NPU_VECTOR_WORK { Store(Load(sums + c, n) + Load(x + i, n), sums + c, n); });
  const float share = 1.0f / rows;
  ForEachVector(rows, channels, NPU_VECTOR_WORK {
    const Floats distance = Load(x + i, n) - Load(sums + c, n) * share;
    Store(Load(squares + c, n) + distance * distance, squares + c, n);
  });
}

bool SumSlopes(const float* dy, const float* x, const float* mean, int64_t rows, int64_t channels,
               float* sums, float* products) {
  Peak peak;
  ForEachVector(rows, channels, NPU_VECTOR_WORK {
    const Floats slope = peak.See(Load(dy + i, n));
    const Floats distance = peak.See(Load(x + i, n) - Load(mean + c, n));
    Store(Load(sums + c, n) + slope, sums + c, n);
    Store(Load(products + c, n) + slope * distance, products + c, n);
  });
  return peak.is_tame();
}

void Rescale(const float* x, const float* mean, const float* scale, const float* shift,
             const float* dy, const float* dy_scale, int64_t rows, int64_t channels, float* to) {
  ForEachVector(rows, channels, NPU_VECTOR_WORK {
    Floats y = (Load(x + i, n) - Load(mean + c, n)) * Load(scale + c, n) + Load(shift + c, n);
    if (dy != nullptr) y += Load(dy + i, n) * Load(dy_scale + c, n);
    Store(y, to + i, n);
  });
}

}  // namespace npu_bridge::NPU_VARIANT
