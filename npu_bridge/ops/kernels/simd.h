// A vector of floats for the variant being compiled. Only *_simd.cc files include this.
//
// Those files must call no inline function from outside their variant's namespace, the standard
// library's included: the linker keeps one copy of it, which may be the AVX-512 one.
#pragma once

#include <cstdint>
#include <cstring>

#include "element_types.h"

#if defined(NPU_VARIANT_AVX512) || defined(NPU_VARIANT_AVX2)
#include <immintrin.h>
#endif

namespace npu_bridge::NPU_VARIANT {

#if defined(NPU_VARIANT_AVX512)
constexpr int kLanes = 16;
#elif defined(NPU_VARIANT_AVX2)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Bits32 = uint32_t __attribute__((vector_size(4 * kLanes)));
using Bits16 = uint16_t __attribute__((vector_size(2 * kLanes)));

#if defined(NPU_VARIANT_AVX512)

inline Floats Sqrt(Floats x) { return _mm512_sqrt_ps(x); }
inline Bits32 Widen(Bits16 x) { return Bits32(_mm512_cvtepu16_epi32(__m256i(x))); }
inline Bits16 Narrow(Bits32 x) { return Bits16(_mm512_cvtepi32_epi16(__m512i(x))); }
inline Floats FromFloat16(Bits16 x) { return _mm512_cvtph_ps(__m256i(x)); }
inline Bits16 ToFloat16(Floats x) { return Bits16(_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }

#elif defined(NPU_VARIANT_AVX2)

inline Floats Sqrt(Floats x) { return _mm256_sqrt_ps(x); }
inline Bits32 Widen(Bits16 x) { return Bits32(_mm256_cvtepu16_epi32(__m128i(x))); }
inline Bits16 Narrow(Bits32 x) {
  const __m256i both = __m256i(x);
  return Bits16(_mm_packus_epi32(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1)));
}
inline Floats FromFloat16(Bits16 x) { return _mm256_cvtph_ps(__m128i(x)); }
inline Bits16 ToFloat16(Floats x) { return Bits16(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }

#else

inline Floats Sqrt(Floats x) {
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}
inline Bits32 Widen(Bits16 x) { return __builtin_convertvector(x, Bits32); }
inline Bits16 Narrow(Bits32 x) { return __builtin_convertvector(x, Bits16); }

// Neither conversion makes a subnormal float32, which TensorFlow's threads would flush to zero.
// In [0.5, 1) a float32 moves in steps of 2^-24, as a subnormal float16 does.
constexpr uint32_t kBitsOfOneHalf = 0x3f000000;
constexpr uint32_t kExponentShift = (127 - 15) << 23;

inline Floats FromFloat16(Bits16 x) {
  const Bits32 bits = Widen(x);
  const Bits32 size = bits & 0x7fff;
  const Bits32 subnormal = Bits32(Floats(size | kBitsOfOneHalf) - 0.5f);
  const Bits32 normal = (size << 13) + kExponentShift;
  const Bits32 result = size < 0x0400 ? subnormal : size < 0x7c00 ? normal : normal | 0x7f800000;
  return Floats(result | (bits & 0x8000) << 16);
}

inline Bits16 ToFloat16(Floats x) {
  const Bits32 size = Bits32(x) & 0x7fffffff;
  const Bits32 subnormal = Bits32(Floats(size) + 0.5f) - kBitsOfOneHalf;
  const Bits32 normal = (size - kExponentShift + 0x0fff + (size >> 13 & 1)) >> 13;
  const Bits32 infinity = Bits32{} + 0x7c00;
  const Bits32 special = size > 0x7f800000 ? infinity | 0x0200 : infinity;
  const Bits32 result = size < 0x38800000 ? subnormal : size < 0x47800000 ? normal : special;
  return Narrow(result | (Bits32(x) >> 16 & 0x8000));
}

#endif

inline Floats FromBFloat16(Bits16 x) { return Floats(Widen(x) << 16); }

inline Bits16 ToBFloat16(Floats x) {
  const Bits32 bits = Bits32(x);
  const Bits32 to_nearest_even = bits + 0x7fff + (bits >> 16 & 1);
  const Bits32 quiet_nan = bits | 0x00400000;  // Rounding could carry a NaN into another value.
  return Narrow((x == x ? to_nearest_even : quiet_nan) >> 16);
}

// Loads and stores move the first `count` lanes. With the constant kLanes each is one instruction.
template <typename Vector, typename Element>
inline Vector LoadLanes(const Element* from, int count) {
  Vector x{};
  std::memcpy(&x, from, count * sizeof(Element));
  return x;
}

template <typename Vector, typename Element>
inline void StoreLanes(Vector x, Element* to, int count) {
  std::memcpy(to, &x, count * sizeof(Element));
}

inline Floats Load(const float* from, int count) { return LoadLanes<Floats>(from, count); }
inline Floats Load(const Float16* from, int count) {
  return FromFloat16(LoadLanes<Bits16>(from, count));
}
inline Floats Load(const BFloat16* from, int count) {
  return FromBFloat16(LoadLanes<Bits16>(from, count));
}

inline void Store(Floats x, float* to, int count) { StoreLanes(x, to, count); }
inline void Store(Floats x, Float16* to, int count) { StoreLanes(ToFloat16(x), to, count); }
inline void Store(Floats x, BFloat16* to, int count) { StoreLanes(ToBFloat16(x), to, count); }

}  // namespace npu_bridge::NPU_VARIANT
