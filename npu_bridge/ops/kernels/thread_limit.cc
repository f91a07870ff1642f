// Lets native.py limit the threads over which the calling thread's ops spread.

#include "tensorflow/core/util/work_sharder.h"

// Returns the limit that held before.
extern "C" __attribute__((visibility("default"))) int npu_bridge_limit_threads(int count) {
  const int previous = tensorflow::GetPerThreadMaxParallelism();
  tensorflow::SetPerThreadMaxParallelism(count);
  return previous;
}
