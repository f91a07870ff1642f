// Chooses, at run time, which build of the vector loops runs.
//
// setup.py compiles every *_simd.cc once per variant, each time into a namespace of that name.
// A kernel declares its entry point with NPU_DECLARE_PER_VARIANT and calls it through
// NPU_DISPATCH.
#pragma once

namespace npu_bridge {

enum class CpuVariant { kPortable, kAvx2, kAvx512 };

// The best variant that this CPU has, unless another has been forced.
CpuVariant ActiveCpuVariant();

}  // namespace npu_bridge

#if defined(__x86_64__)

#define NPU_DECLARE_PER_VARIANT(...) \
  namespace portable { __VA_ARGS__; } \
  namespace avx2 { __VA_ARGS__; }     \
  namespace avx512 { __VA_ARGS__; }

#define NPU_DISPATCH(function)                                    \
  (ActiveCpuVariant() == CpuVariant::kAvx512 ? avx512::function   \
   : ActiveCpuVariant() == CpuVariant::kAvx2 ? avx2::function     \
                                             : portable::function)

#else

#define NPU_DECLARE_PER_VARIANT(...) namespace portable { __VA_ARGS__; }
#define NPU_DISPATCH(function) (portable::function)

#endif
