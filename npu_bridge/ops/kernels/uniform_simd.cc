#include "simd.h"
#include "uniform.h"

namespace npu_bridge::NPU_VARIANT {
namespace {

// Each lane holds one word in its lower half. What the upper half holds is never used.
using Words = uint64_t __attribute__((vector_size(4 * kLanes)));
constexpr int kWords = kLanes / 2, kInterleaved = 4, kCounters = kWords * kInterleaved;

inline Words Product(Words x, uint32_t factor) {
#if defined(NPU_VARIANT_AVX512)
  return Words(_mm512_mul_epu32(__m512i(x), _mm512_set1_epi64(factor)));
#elif defined(NPU_VARIANT_AVX2)
  return Words(_mm256_mul_epu32(__m256i(x), _mm256_set1_epi64x(factor)));
#else
  return (x & 0xffffffff) * factor;
#endif
}

// Two neighbouring floats in each lane.
inline Words Pair(Words first, Words second) {
  const Bits32 bits = Bits32((first & 0xffffffff) | second << 32);
  return Words(Floats((bits & 0x7fffff) | 0x3f800000) - 1.0f);
}

}  // namespace

void Uniform(const PhiloxState& state, int64_t begin, int64_t end, float* stream) {
  Words lanes;
  for (int lane = 0; lane < kWords; ++lane) lanes[lane] = lane;
  for (int64_t start = begin; start < end; start += 4 * kCounters) {
    Words x[kInterleaved][4];
#pragma GCC unroll 4
    for (int i = 0; i < kInterleaved; ++i) {
      const Words low = lanes + (state.low + start / 4 + i * kWords);
      const Words high = state.high - Words(low < state.low);
      x[i][0] = low, x[i][1] = low >> 32, x[i][2] = high, x[i][3] = high >> 32;
    }
    uint32_t key0 = state.key[0], key1 = state.key[1];
    for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
#pragma GCC unroll 4
      for (auto& words : x) {
        const Words first = Product(words[0], 0xD2511F53), second = Product(words[2], 0xCD9E8D57);
        words[0] = second >> 32 ^ words[1] ^ key0, words[1] = second;
        words[2] = first >> 32 ^ words[3] ^ key1, words[3] = first;
      }
    }
    uint64_t pairs[2 * kCounters];
#pragma GCC unroll 4
    for (int i = 0; i < kInterleaved; ++i) {
      const Words front = Pair(x[i][0], x[i][1]), back = Pair(x[i][2], x[i][3]);
      for (int lane = 0; lane < kWords; ++lane) {
        pairs[2 * (i * kWords + lane)] = front[lane];
        pairs[2 * (i * kWords + lane) + 1] = back[lane];
      }
    }
    if (end - start >= 4 * kCounters) {
      std::memcpy(stream + start, pairs, sizeof(pairs));
    } else {
      std::memcpy(stream + start, pairs, (end - start) * sizeof(float));
    }
  }
}

}  // namespace npu_bridge::NPU_VARIANT
