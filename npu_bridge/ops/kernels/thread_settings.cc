// Lets native.py set how the calling thread runs ops.

#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/util/work_sharder.h"

// Limits the threads over which its ops spread. Returns the limit that held before.
extern "C" __attribute__((visibility("default"))) int npu_bridge_limit_threads(int count) {
  const int previous = tensorflow::GetPerThreadMaxParallelism();
  tensorflow::SetPerThreadMaxParallelism(count);
  return previous;
}

// Bit 0 flushes subnormal results to zero, and bit 1 subnormal inputs. Returns the bits before.
extern "C" __attribute__((visibility("default"))) int npu_bridge_swap_subnormal_state(int bits) {
  tsl::port::DenormalState previous = tsl::port::GetDenormalState();
  tsl::port::SetDenormalState(tsl::port::DenormalState(bits & 1, bits & 2));
  return previous.flush_to_zero() | previous.denormals_are_zero() << 1;
}
