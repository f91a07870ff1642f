#include "cpu_variant.h"

#include <atomic>

namespace npu_bridge {
namespace {

// Each variant needs everything that the one before it needs.
CpuVariant BestCpuVariant() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f")) return CpuVariant::kAvx512;
  if (__builtin_cpu_supports("avx2")) return CpuVariant::kAvx2;  // Every such CPU has F16C.
#endif
  return CpuVariant::kPortable;
}

std::atomic<CpuVariant> active{BestCpuVariant()};

}  // namespace

CpuVariant ActiveCpuVariant() { return active.load(std::memory_order_relaxed); }

// For native.py, which calls these through ctypes.
#pragma GCC visibility push(default)
extern "C" {
int npu_bridge_best_variant() { return static_cast<int>(BestCpuVariant()); }
int npu_bridge_active_variant() { return static_cast<int>(ActiveCpuVariant()); }
void npu_bridge_set_variant(int variant) { active = static_cast<CpuVariant>(variant); }
}
#pragma GCC visibility pop

}  // namespace npu_bridge
