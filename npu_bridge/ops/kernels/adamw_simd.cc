// The AdamW loop. It keeps the order of operations of adamw/standard.py, with no fused
// multiply-add and no approximate root, so that every variant and the standard ops agree exactly.

#include "adamw.h"
#include "simd.h"

namespace npu_bridge::NPU_VARIANT {
namespace {

// The hardware prefetcher stops at the end of each page.
constexpr int kPrefetchBytes = 1024;

template <typename Element>
void Prefetch(const Element* current) {
  __builtin_prefetch(reinterpret_cast<const char*>(current) + kPrefetchBytes);
}

// `c` and `arrays` are copies, so that the compiler knows that no store changes them.
template <typename Weight, typename Slot>
void Loop(const AdamWCoefficients c, const AdamWArrays arrays, int64_t begin, int64_t end) {
  const auto* vars = static_cast<const Weight*>(arrays.var);
  const auto* grads = static_cast<const Weight*>(arrays.grad);
  const auto* ms = static_cast<const Slot*>(arrays.m);
  const auto* vs = static_cast<const Slot*>(arrays.v);

  const auto update_lanes = [&](int64_t i, int count) __attribute__((always_inline)) {
    const Floats var = Load(vars + i, count);
    const Floats grad = Load(grads + i, count);
    const Floats m = c.beta1 * Load(ms + i, count) + c.grad_share * grad;
    const Floats v = c.beta2 * Load(vs + i, count) + (c.square_share * grad) * grad;
    Floats update = (c.m_correction * m) / (c.root_v_correction * Sqrt(v) + c.epsilon);
    if (arrays.decays) update += c.weight_decay * var;
    Store(var - c.lr * update, static_cast<Weight*>(arrays.new_var) + i, count);
    if (arrays.new_m != nullptr) {
      Store(m, static_cast<Slot*>(arrays.new_m) + i, count);
      Store(v, static_cast<Slot*>(arrays.new_v) + i, count);
    }
  };

  int64_t i = begin;
  for (; i + kLanes <= end; i += kLanes) {
    Prefetch(vars + i);
    Prefetch(grads + i);
    Prefetch(ms + i);
    Prefetch(vs + i);
    update_lanes(i, kLanes);
  }
  if (i < end) update_lanes(i, end - i);
}

}  // namespace

void AdamW(const AdamWCoefficients& coefficients, const AdamWArrays& arrays, int64_t begin,
           int64_t end) {
  const bool wide_slots = arrays.slot_type == ElementType::kFloat32;
  auto* loop = Loop<float, float>;
  if (arrays.weight_type == ElementType::kFloat16) {
    loop = wide_slots ? Loop<Float16, float> : Loop<Float16, Float16>;
  } else if (arrays.weight_type == ElementType::kBFloat16) {
    loop = wide_slots ? Loop<BFloat16, float> : Loop<BFloat16, BFloat16>;
  }
  loop(coefficients, arrays, begin, end);
}

}  // namespace npu_bridge::NPU_VARIANT
