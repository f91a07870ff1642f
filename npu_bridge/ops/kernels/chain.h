// The elementwise ops that a chain may hold. Each is exact, so a chain gives TensorFlow's bits.
#pragma once

#include <cstdint>

#include "cpu_variant.h"

namespace npu_bridge {

enum class Opcode {
  // These broadcast.
  kAdd, kSub, kMul, kDiv, kSquaredDifference,
  // These have rules of their own for shapes.
  kBiasAdd, kAddN, kReluGrad, kTanhGrad,
  // From here on they take one operand.
  kNeg, kRelu, kSqrt, kSquare,
  // From here on they round: to float16 and bfloat16 with the flag, and then silently.
  kRoundHalf, kRoundBFloat, kClampHalf, kClampBFloat,
};

// For the ops that do not round. `to` may be an operand.
NPU_DECLARE_PER_VARIANT(void Elementwise(Opcode opcode, const float* a, const float* b, float* to,
                                         int size))
NPU_DECLARE_PER_VARIANT(void Fill(float value, float* to, int size))

}  // namespace npu_bridge
