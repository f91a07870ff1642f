// What the Adam op hands to the vector loop.
#pragma once

#include <cstdint>

#include "cpu_variant.h"

namespace npu_bridge {

struct AdamStep {
  float rate;  // with both bias corrections
  float grad_share;
  float square_share;
  float epsilon;
  // Each output is either its input or overlaps nothing.
  const float *var, *m, *v, *grad;
  float *new_var, *new_m, *new_v;
};

// Updates the elements [begin, end).
NPU_DECLARE_PER_VARIANT(void Adam(AdamStep step, int64_t begin, int64_t end))

NPU_DECLARE_PER_VARIANT(void Scale(float* values, float factor, int64_t size))

}  // namespace npu_bridge
