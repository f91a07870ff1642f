// What the gradient of max pooling hands to the vector loop.
#pragma once

#include <cstdint>

#include "cpu_variant.h"

namespace npu_bridge {

// The pixels of one window of a channels-last image. There is at least one.
struct Window {
  int64_t rows, columns, channels;
  int64_t row_stride;
};

// In each channel, adds `grad` to the element of `result` where `image` first has its maximum.
NPU_DECLARE_PER_VARIANT(void RouteToMaximum(const Window& window, const float* image,
                                            const float* grad, float* result))

}  // namespace npu_bridge
