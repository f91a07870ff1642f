// The least that an in-place AdamW update can cost: read four arrays and write three.

#include <cstdint>

extern "C" void move_bytes(float* var, const float* grad, float* m, float* v, int64_t size) {
#pragma omp parallel for simd schedule(static)
  for (int64_t i = 0; i < size; ++i) {
    const float g = grad[i];
    var[i] += g;
    m[i] += g;
    v[i] += g;
  }
}
