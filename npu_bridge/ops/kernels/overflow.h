// The flag that an overflow raises, for the ops that round.
#pragma once

#include <atomic>

#include "tensorflow/core/framework/resource_mgr.h"

namespace npu_bridge {

inline std::atomic<bool> overflow_gives_inf{false};

// Each session has one.
struct OverflowFlag : tensorflow::ResourceBase {
  std::string DebugString() const override { return "overflow flag"; }
  std::atomic<bool> raised{false};
};

inline absl::Status FindFlag(tensorflow::ResourceMgr* resources,
                             tensorflow::core::RefCountPtr<OverflowFlag>* flag) {
  if (resources == nullptr) return absl::UnimplementedError("Constant folding has no flag");
  OverflowFlag* found = nullptr;
  TF_RETURN_IF_ERROR(resources->LookupOrCreate<OverflowFlag>(
      "npu_bridge", "overflow", &found, [](OverflowFlag** made) {
        *made = new OverflowFlag;
        return absl::OkStatus();
      }));
  flag->reset(found);
  return absl::OkStatus();
}

}  // namespace npu_bridge
