// One op of a chain on one tile, in TensorFlow's order of operations.

#include "chain.h"
#include "simd.h"

namespace npu_bridge::NPU_VARIANT {
namespace {

template <typename Function>
inline void Map(const float* a, const float* b, float* to, int size, Function function) {
  int i = 0;
#pragma GCC unroll 4
  for (; i + kLanes <= size; i += kLanes) {
    Store(function(Load(a + i, kLanes), Load(b + i, kLanes)), to + i, kLanes);
  }
  if (const int rest = size - i)
    Store(function(Load(a + i, rest), Load(b + i, rest)), to + i, rest);
}

}  // namespace

void Elementwise(Opcode opcode, const float* a, const float* b, float* to, int size) {
#define NPU_CASE(name, result) \
  case Opcode::name:           \
    return Map(a, b, to, size, [](Floats x, [[maybe_unused]] Floats y) { return result; })
  switch (opcode) {
    case Opcode::kBiasAdd:
    case Opcode::kAddN:
    NPU_CASE(kAdd, x + y);
    NPU_CASE(kSub, x - y);
    NPU_CASE(kMul, x * y);
    NPU_CASE(kDiv, x / y);
    NPU_CASE(kSquaredDifference, (x - y) * (x - y));
    NPU_CASE(kReluGrad, x * (y > 0 ? Floats{} + 1 : Floats{}));
    NPU_CASE(kTanhGrad, y * (1 - x * x));
    NPU_CASE(kNeg, -x);
    NPU_CASE(kRelu, x <= 0 ? Floats{} : x);
    NPU_CASE(kSqrt, Sqrt(x));
    NPU_CASE(kSquare, x * x);
    default:
      __builtin_trap();
  }
#undef NPU_CASE
}

void Fill(float value, float* to, int size) {
  const Floats values = value - Floats{};
  int i = 0;
  for (; i + kLanes <= size; i += kLanes) Store(values, to + i, kLanes);
  for (; i < size; ++i) to[i] = value;
}

}  // namespace npu_bridge::NPU_VARIANT
