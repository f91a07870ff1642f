// The 16-bit floats as plain storage, so that the vector loops need no TensorFlow header.
#pragma once

#include <cstdint>

namespace npu_bridge {

enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

enum class ElementType { kFloat32, kFloat16, kBFloat16 };

}  // namespace npu_bridge
