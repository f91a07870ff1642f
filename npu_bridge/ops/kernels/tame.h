// Whether a sum overflows depends on its order. So a kernel that reorders sums takes only numbers
// that are tame: no sum of their products can overflow, in any order.
#pragma once

namespace npu_bridge {

constexpr float kLargestTame = 0x1p40f;

}  // namespace npu_bridge
