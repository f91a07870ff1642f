// What the AdamW ops hand to the vector loop.
#pragma once

#include <cstdint>

#include "cpu_variant.h"
#include "element_types.h"

namespace npu_bridge {

// Worked out in double and rounded once. `_Coefficients` in adamw/standard.py is the same.
struct AdamWCoefficients {
  float beta1;
  float grad_share;  // 1 - beta1, with its sign turned to negate the gradient
  float beta2;
  float square_share;       // 1 - beta2
  float m_correction;       // 1 / (1 - beta1^step)
  float root_v_correction;  // 1 / sqrt(1 - beta2^step)
  float epsilon;
  float weight_decay;
  float lr;
};

// One weight. Each output is either its input or overlaps nothing.
struct AdamWArrays {
  ElementType weight_type;  // of var and grad
  ElementType slot_type;    // of m and v: weight_type or float32
  bool decays;
  int64_t size;
  const void *var, *grad, *m, *v;
  void *new_var, *new_m, *new_v;  // new_m and new_v are null where they are not wanted
};

// Updates the elements [begin, end).
NPU_DECLARE_PER_VARIANT(void AdamW(const AdamWCoefficients& coefficients,
                                   const AdamWArrays& arrays, int64_t begin, int64_t end))

}  // namespace npu_bridge
