#include "pool.h"
#include "simd.h"

namespace npu_bridge::NPU_VARIANT {

void RouteToMaximum(const Window& window, const float* image, const float* grad, float* result) {
  const Window w = window;
  const auto route_lanes = [&](int64_t channel, int count) __attribute__((always_inline)) {
    Floats best = Load(image + channel, count);
    Bits32 winner{};
    uint32_t pixel = 0;
    for (int64_t i = 0; i < w.rows; ++i) {
      for (int64_t j = 0; j < w.columns; ++j, ++pixel) {
        const Floats x = Load(image + i * w.row_stride + j * w.channels + channel, count);
        winner = x > best ? Bits32{} + pixel : winner;
        best = x > best ? x : best;
      }
    }
    const Floats g = Load(grad + channel, count);
    pixel = 0;
    for (int64_t i = 0; i < w.rows; ++i) {
      for (int64_t j = 0; j < w.columns; ++j, ++pixel) {
        float* to = result + i * w.row_stride + j * w.channels + channel;
        Store(Load(to, count) + (winner == pixel ? g : Floats{}), to, count);
      }
    }
  };

  int64_t channel = 0;
  for (; channel + kLanes <= w.channels; channel += kLanes) route_lanes(channel, kLanes);
  if (channel < w.channels) route_lanes(channel, w.channels - channel);
}

}  // namespace npu_bridge::NPU_VARIANT
