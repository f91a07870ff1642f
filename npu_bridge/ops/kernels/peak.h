// Tells a vector loop whether all that it has read was tame.
#pragma once

#include "simd.h"
#include "tame.h"

namespace npu_bridge::NPU_VARIANT {

// Pass it by value. Behind a reference, it would be stored and loaded around each store of a loop.
class Peak {
 public:
  Floats See(Floats x) {
    const Bits32 magnitude = Bits32(x) << 1;  // As bits, a NaN is larger than any number.
    largest_ = magnitude > largest_ ? magnitude : largest_;
    return x;
  }

  bool is_tame() const {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (!(Floats(largest_ >> 1)[lane] <= kLargestTame)) return false;
    }
    return true;
  }

 private:
  Bits32 largest_{};
};

}  // namespace npu_bridge::NPU_VARIANT
