// The rounding loop. It compares bits, not floats, so flushing subnormals cannot affect it.

#include "round.h"
#include "simd.h"

namespace npu_bridge::NPU_VARIANT {
namespace {

using Signed32 = int32_t __attribute__((vector_size(4 * kLanes)));

constexpr int32_t kInfinity = 0x7f800000;

struct AsFloat16 {
  static constexpr int32_t kLargest = 0x477fe000;   // 65504
  static constexpr int32_t kOverflows = 0x477ff000;  // 65520, which ties away from it
  static Floats Round(Floats x) { return FromFloat16(ToFloat16(x)); }
};

struct AsBFloat16 {
  static constexpr int32_t kLargest = 0x7f7f0000;
  static constexpr int32_t kOverflows = 0x7f7f8000;
  static Floats Round(Floats x) { return FromBFloat16(ToBFloat16(x)); }
};

// float32's range, with 11 bits of mantissa.
struct AsHf32 {
  static constexpr int32_t kLargest = 0x7f7ff000;
  static constexpr int32_t kOverflows = 0x7f7ff800;
  static Floats Round(Floats x) {
    const Signed32 bits = Signed32(x);
    const Signed32 is_number = (bits & 0x7fffffff) < kInfinity;
    return Floats((bits + (is_number & (0x7ff + ((bits >> 12) & 1)))) & ~(is_number & 0xfff));
  }
};

template <typename Type, bool kSaturate>
bool Loop(const float* from, float* to, int64_t size) {
  Signed32 overflowed{};
  const auto round_lanes = [&](int64_t i, int count) __attribute__((always_inline)) {
    Signed32 bits = Signed32(Load(from + i, count));
    if (kSaturate) {
      const Signed32 magnitude = bits & 0x7fffffff;
      const Signed32 finite = magnitude < kInfinity ? magnitude : 0;
      const Signed32 excess = finite >= Type::kOverflows ? finite - Type::kLargest : 0;
      overflowed |= excess;
      bits -= excess;
    }
    Store(Type::Round(Floats(bits)), to + i, count);
  };

  int64_t i = 0;
  for (; i + kLanes <= size; i += kLanes) round_lanes(i, kLanes);
  if (i < size) round_lanes(i, size - i);

  int32_t any = 0;
  for (int lane = 0; lane < kLanes; ++lane) any |= overflowed[lane];
  return any != 0;
}

}  // namespace

bool Round(ElementType type, bool saturate, const float* from, float* to, int64_t size) {
  const auto round_as = [&](auto as) {
    return (saturate ? Loop<decltype(as), true> : Loop<decltype(as), false>)(from, to, size);
  };
  if (type == ElementType::kFloat32) return round_as(AsHf32{});
  return type == ElementType::kFloat16 ? round_as(AsFloat16{}) : round_as(AsBFloat16{});
}

}  // namespace npu_bridge::NPU_VARIANT
