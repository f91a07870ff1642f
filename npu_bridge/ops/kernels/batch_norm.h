// The loops of batch norm, each on a block of rows that have `channels` elements.
#pragma once

#include <cstdint>

#include "cpu_variant.h"

namespace npu_bridge {

// For each channel: the sum of x, and the sum of its squared distances from the block's own mean.
NPU_DECLARE_PER_VARIANT(void SumMoments(const float* x, int64_t rows, int64_t channels, float* sums,
                                        float* squares))
// For each channel: the sums of dy and of dy (x - mean). Says whether both factors were tame.
NPU_DECLARE_PER_VARIANT(bool SumSlopes(const float* dy, const float* x, const float* mean,
                                       int64_t rows, int64_t channels, float* sums,
                                       float* products))
// to = (x - mean) scale + shift, plus dy dy_scale unless dy is null. `to` may be x or dy.
NPU_DECLARE_PER_VARIANT(void Rescale(const float* x, const float* mean, const float* scale,
                                     const float* shift, const float* dy, const float* dy_scale,
                                     int64_t rows, int64_t channels, float* to))

}  // namespace npu_bridge
