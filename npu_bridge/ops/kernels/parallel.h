// Spreads a loop over TensorFlow's intra-op threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>

#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/platform/blocking_counter.h"
#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/platform/threadpool.h"
#include "tensorflow/core/util/work_sharder.h"

namespace npu_bridge {

// Calls work(begin, end) on blocks that cover [0, size), and returns when all are done.
//
// The caller takes blocks too, and waits for blocks rather than for threads. So a pool that is
// busy or slow to wake never makes the loop slower than one thread would be.
template <typename Work>
void ForEachBlock(tensorflow::OpKernelContext* context, int64_t size, const Work& work) {
  constexpr int64_t kBlockSize = 32 * 1024;
  // The pool's threads flush subnormals; a result must not depend on which thread computed it.
  tensorflow::port::ScopedFlushDenormal flush;

  const auto& pool = *context->device()->tensorflow_cpu_worker_threads();
  const int64_t threads = std::min<int64_t>(
      {pool.num_threads, tensorflow::GetPerThreadMaxParallelism(), size / kBlockSize});
  if (threads <= 1) return work(0, size);

  struct Progress {
    explicit Progress(int blocks) : unfinished(blocks) {}
    std::atomic<int64_t> next{0}, done{0};
    tensorflow::BlockingCounter unfinished;
  };
  // Shared, since a thread may start after this function has returned. It then finds no block.
  const auto progress = std::make_shared<Progress>((size + kBlockSize - 1) / kBlockSize);
  const auto take_blocks = [progress, size, work = &work] {
    for (int64_t begin; (begin = progress->next.fetch_add(kBlockSize)) < size;) {
      (*work)(begin, std::min(begin + kBlockSize, size));
      progress->unfinished.DecrementCount();
      progress->done += std::min(int64_t{kBlockSize}, size - begin);
    }
  };
  for (int64_t i = 1; i < threads; ++i) pool.workers->Schedule(take_blocks);
  take_blocks();
  // The last blocks mostly end sooner than a sleeping thread would wake.
  for (int spin = 0; spin < 1000 && progress->done < size; ++spin) std::this_thread::yield();
  progress->unfinished.Wait();
}

}  // namespace npu_bridge
