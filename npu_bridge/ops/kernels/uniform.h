// TensorFlow's stream of uniform floats (Philox 4x32, ten rounds), many counters at a time.
#pragma once

#include <cstdint>

#include "cpu_variant.h"

namespace npu_bridge {

struct PhiloxState {
  uint64_t low, high;  // of the counter, which gives four floats
  uint32_t key[2];
};

// Writes the floats [begin, end) of the stream. `begin` is a multiple of four.
NPU_DECLARE_PER_VARIANT(void Uniform(const PhiloxState& state, int64_t begin, int64_t end,
                                     float* stream))

}  // namespace npu_bridge
