// TensorFlow's Adam update in one pass. The order of operations is its own, and so are the bits.

#include "adam.h"
#include "simd.h"

namespace npu_bridge::NPU_VARIANT {

void Adam(const AdamStep s, int64_t begin, int64_t end) {
  const auto update_lanes = [&](int64_t i, int count) __attribute__((always_inline)) {
    const Floats grad = Load(s.grad + i, count);
    Floats m = Load(s.m + i, count), v = Load(s.v + i, count);
    m += (grad - m) * s.grad_share;
    v += (grad * grad - v) * s.square_share;
    Store(Load(s.var + i, count) - (m * s.rate) / (Sqrt(v) + s.epsilon), s.new_var + i, count);
    Store(m, s.new_m + i, count);
    Store(v, s.new_v + i, count);
  };

  int64_t i = begin;
  for (; i + kLanes <= end; i += kLanes) update_lanes(i, kLanes);
  if (i < end) update_lanes(i, end - i);
}

void Scale(float* values, float factor, int64_t size) {
  for (int64_t i = 0; i < size; ++i) values[i] *= factor;
}

}  // namespace npu_bridge::NPU_VARIANT
