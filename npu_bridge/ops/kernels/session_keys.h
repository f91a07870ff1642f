// A session asks for this library's work through its counts of devices, which may hold any name.
// See session.py.
#pragma once

#include "tensorflow/core/public/session_options.h"

namespace npu_bridge {

constexpr char kPool[] = "npu_bridge_kernels", kChains[] = "npu_bridge_chains";
constexpr char kUniform[] = "npu_bridge_uniform";

inline bool AsksFor(const tensorflow::SessionOptions* options, const char* key) {
  return options && options->config.device_count().contains(key);
}

}  // namespace npu_bridge
