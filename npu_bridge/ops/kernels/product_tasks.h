// Shares products out among the threads. No result depends on how many there are.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

#include "parallel.h"
#include "product.h"

namespace npu_bridge {

inline int64_t Pieces(int64_t size, int64_t piece) { return (size + piece - 1) / piece; }

// The rows and columns of one task. Each cut costs one more copy of an operand.
struct Cut {
  Cut(const Product& product, int64_t count, int64_t threads)
      : rows(product.rows.end), columns(product.columns.end) {
    constexpr int64_t kCheapToCut = 512;
    for (int64_t tasks = count; threads > 1 && tasks < 4 * threads; tasks *= 2) {
      if (tasks >= threads && std::max(rows, columns) < kCheapToCut) break;
      if (columns > rows && columns > kColumnStep) {
        columns = kColumnStep * Pieces(columns, 2 * kColumnStep);
      } else {
        rows = kRowStep * Pieces(rows, 2 * kRowStep);
      }
    }
    across = Pieces(product.columns.end, columns);
    tasks = across * Pieces(product.rows.end, rows);
  }

  int64_t rows, columns, across, tasks;
};

inline float* ScratchOfThread() {
  struct alignas(64) Scratch {
    float floats[kScratchFloats];
  };
  thread_local const auto scratch = std::make_unique<Scratch>();
  return scratch->floats;
}

// Computes product(0) to product(count - 1), which differ only in their data and their depth. Says
// whether their operands were tame.
template <typename ProductOf>
bool MultiplyEach(tensorflow::OpKernelContext* context, int64_t count, const ProductOf& product) {
  constexpr int64_t kWorkForThread = 1 << 20;
  const Product first = product(0);
  const int64_t work = count * first.rows.end * first.columns.end * first.depth.end;
  const int64_t threads = std::clamp<int64_t>(work / kWorkForThread, 1, UsableThreads(context));
  const Cut cut(first, count, threads);

  std::atomic<bool> is_tame{true};
  const auto multiply = [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      Product part = product(task / cut.tasks);
      const int64_t row = task % cut.tasks / cut.across * cut.rows;
      const int64_t column = task % cut.across * cut.columns;
      part.rows = {row, std::min(row + cut.rows, part.rows.end)};
      part.columns = {column, std::min(column + cut.columns, part.columns.end)};
      if (!NPU_DISPATCH(Multiply)(part, ScratchOfThread())) is_tame = false;
    }
  };
  const int64_t tasks = count * cut.tasks;
  ForEachBlock(context, tasks, multiply, threads == 1 ? tasks : Pieces(tasks, 16 * threads));
  return is_tame;
}

// The gradient of a weight may be a small, plain matrix of very long sums. Those are cut too.
inline bool MultiplyOne(tensorflow::OpKernelContext* context, const Product& whole) {
  constexpr int64_t kMostParts = 16, kLeastDepth = 4 * kDepthStep, kMostPartialSums = 1 << 19;
  const int64_t size = whole.rows.end * whole.columns.end, depth = whole.depth.end;
  const int64_t most = std::min({kMostParts, depth / kLeastDepth, kMostPartialSums / size});
  if (most < 2 || !whole.a.is_transposed || whole.bias) {
    return MultiplyEach(context, 1, [&](int64_t) { return whole; });
  }

  const int64_t part_depth = kDepthStep * Pieces(depth, most * kDepthStep);
  const int64_t parts = Pieces(depth, part_depth);
  const std::unique_ptr<float[]> others(new float[(parts - 1) * size]);
  const bool is_tame = MultiplyEach(context, parts, [&](int64_t index) {
    Product part = whole;
    part.depth = {index * part_depth, std::min((index + 1) * part_depth, depth)};
    if (index > 0) part.c.data = &others[(index - 1) * size];
    return part;
  });
  tensorflow::port::ScopedFlushDenormal flush;
  Eigen::Map<Eigen::ArrayXf> total(whole.c.data, size);
  for (int64_t i = 0; i + 1 < parts; ++i)
    total += Eigen::Map<Eigen::ArrayXf>(&others[i * size], size);
  return is_tame;
}

}  // namespace npu_bridge
