// What the rounding ops hand to the vector loop.
#pragma once

#include <cstdint>

#include "cpu_variant.h"
#include "element_types.h"

namespace npu_bridge {

// Rounds each value to the nearest of `type`, ties to even. `to` may be `from`.
// kFloat32 stands for HF32.
// With `saturate`, a finite value that would become infinite becomes the largest of `type`, and
// the result says whether there was one.
NPU_DECLARE_PER_VARIANT(bool Round(ElementType type, bool saturate, const float* from, float* to,
                                   int64_t size))

}  // namespace npu_bridge
