// Batch norm in training, on float32 with channels last, and its gradient. Each reads memory twice.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <vector>

#include "batch_norm.h"
#include "parallel.h"
#include "stand_in.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/util/util.h"

namespace npu_bridge {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;
using tensorflow::TensorShape;

// In standard deviations. Past it, the last bits of a mean, which depend on the order of its sum,
// would decide the outputs.
constexpr float kLargestMean = 64;

// The cut into blocks follows from the shape alone, so a sum never depends on the threads.
struct Blocks {
  explicit Blocks(const Tensor& x)
      : channels(x.dim_size(3)),
        rows(x.dim_size(0) * x.dim_size(1) * x.dim_size(2)),
        height(std::clamp<int64_t>(32 * 1024 / channels, 32, 256)),
        count((rows + height - 1) / height),
        first(count * channels),
        second(count * channels) {}

  int64_t Rows(int64_t block) const { return std::min(height, rows - block * height); }

  // Calls work(the block, the offset of its first element).
  template <typename Work>
  void ForEach(OpKernelContext* context, const Work& work) const {
    const auto each = [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) work(block, block * height * channels);
    };
    ForEachBlock(context, count, each, std::max<int64_t>(32 * 1024 / height / (channels + 1), 1));
  }

  std::vector<double> Total(const std::vector<float>& sums) const {
    std::vector<double> total(channels);
    for (int64_t block = 0; block < count; ++block) {
      for (int64_t c = 0; c < channels; ++c) total[c] += sums[block * channels + c];
    }
    return total;
  }

  const int64_t channels, rows, height, count;
  std::vector<float> first, second;  // two sums for each block and channel
};

class NormStandIn : public StandIn {
 public:
  explicit NormStandIn(tensorflow::OpKernelConstruction* context) : StandIn(context) {
    if (!context->status().ok()) return;
    OP_REQUIRES_OK(context, GetNodeAttr(original(), "epsilon", &epsilon_));
  }

 protected:
  // Whether these inputs have an element for each channel of x, which is a batch of images.
  static bool Fit(OpKernelContext* context, const Tensor& x, std::initializer_list<int> vectors) {
    return x.dims() == 4 && x.NumElements() > 0 &&
           std::all_of(vectors.begin(), vectors.end(), [&](int position) {
             return context->input(position).shape() == TensorShape{x.dim_size(3)};
           });
  }

  // The first output may take over the first input's memory. These vectors follow it. Gives null
  // if the op has failed.
  static float* Allocate(OpKernelContext* context,
                         std::initializer_list<absl::Span<const float>> vectors) {
    Tensor *first = nullptr, *next = nullptr;
    const TensorShape& shape = context->input(0).shape();
    context->SetStatus(context->forward_input_or_allocate_output({0}, 0, shape, &first));
    if (!context->status().ok()) return nullptr;
    int position = 0;
    for (const auto vector : vectors) {
      context->SetStatus(context->allocate_output(++position, {int64_t(vector.size())}, &next));
      if (!context->status().ok()) return nullptr;
      std::copy(vector.begin(), vector.end(), next->flat<float>().data());
    }
    return first->flat<float>().data();
  }

  float epsilon_;
};

class BatchNormOp : public NormStandIn {
  using NormStandIn::NormStandIn;

  bool TryCompute(OpKernelContext* context) const override {
    if (!Fit(context, context->input(0), {1, 2})) return false;
    Blocks blocks(context->input(0));
    const int64_t channels = blocks.channels, rows = blocks.rows;
    const float *x = Data(context->input(0)), *gamma = Data(context->input(1));
    const float* beta = Data(context->input(2));

    blocks.ForEach(context, [&](int64_t block, int64_t offset) {
      NPU_DISPATCH(SumMoments)(x + offset, blocks.Rows(block), channels,
                               blocks.first.data() + block * channels,
                               blocks.second.data() + block * channels);
    });
    std::vector<double> means = blocks.Total(blocks.first), squares = blocks.Total(blocks.second);
    std::vector<float> mean(channels), variance(channels), unbiased(channels), scale(channels);
    // The last bit of the mean shows in every output, so it is rounded as TensorFlow rounds it.
    const bool divides = tensorflow::IsMKLEnabled();
    for (int64_t c = 0; c < channels; ++c) {
      const float sum = means[c];
      means[c] /= rows;
      mean[c] = divides ? means[c] : sum * (1.0f / rows);
    }
    for (int64_t block = 0; block < blocks.count; ++block) {
      const double height = blocks.Rows(block), share = 1 / height;
      for (int64_t c = 0; c < channels; ++c) {
        const double distance = blocks.first[block * channels + c] * share - means[c];
        squares[c] += height * distance * distance;
      }
    }
    for (int64_t c = 0; c < channels; ++c) {
      variance[c] = squares[c] / rows;
      unbiased[c] = squares[c] / (rows > 1 ? rows - 1 : rows);
      const float deviation = std::sqrt(variance[c] + epsilon_);
      if (std::abs(mean[c]) > kLargestMean * deviation) return false;
      scale[c] = gamma[c] / deviation;
    }
    if (!AreTame({mean, variance, scale, absl::MakeSpan(beta, channels)})) return false;

    float* y = Allocate(context, {mean, unbiased, mean, variance});
    if (!y) return true;
    context->set_output(5, Tensor(0.0f));
    blocks.ForEach(context, [&](int64_t block, int64_t offset) {
      NPU_DISPATCH(Rescale)(x + offset, mean.data(), scale.data(), beta, nullptr, nullptr,
                            blocks.Rows(block), channels, y + offset);
    });
    return true;
  }
};

class BatchNormGradOp : public NormStandIn {
  using NormStandIn::NormStandIn;

  bool TryCompute(OpKernelContext* context) const override {
    const Tensor& input = context->input(1);
    if (!Fit(context, input, {2, 3, 4}) || context->input(0).shape() != input.shape()) return false;
    Blocks blocks(input);
    const int64_t channels = blocks.channels;
    const float *dy = Data(context->input(0)), *x = Data(input), *gamma = Data(context->input(2));
    const float *mean = Data(context->input(3)), *variance = Data(context->input(4));

    std::atomic<bool> is_tame{true};
    blocks.ForEach(context, [&](int64_t block, int64_t offset) {
      if (!NPU_DISPATCH(SumSlopes)(dy + offset, x + offset, mean, blocks.Rows(block), channels,
                                   blocks.first.data() + block * channels,
                                   blocks.second.data() + block * channels)) {
        is_tame = false;
      }
    });
    const std::vector<double> sums = blocks.Total(blocks.first);
    const std::vector<double> products = blocks.Total(blocks.second);
    std::vector<float> dgamma(channels), dbeta(channels);
    std::vector<float> x_scale(channels), shift(channels), dy_scale(channels);
    for (int64_t c = 0; c < channels; ++c) {
      const double inverse = 1 / std::sqrt(double(variance[c]) + epsilon_);
      dbeta[c] = sums[c];
      dgamma[c] = products[c] * inverse;
      dy_scale[c] = gamma[c] * inverse;
      x_scale[c] = -gamma[c] * inverse * inverse * inverse * products[c] / blocks.rows;
      shift[c] = -gamma[c] * inverse * sums[c] / blocks.rows;
    }
    if (!is_tame || !AreTame({x_scale, shift, dy_scale})) return false;

    float* dx = Allocate(context, {dgamma, dbeta, {}, {}});
    if (!dx) return true;
    blocks.ForEach(context, [&](int64_t block, int64_t offset) {
      NPU_DISPATCH(Rescale)(x + offset, mean, x_scale.data(), shift.data(), dy + offset,
                            dy_scale.data(), blocks.Rows(block), channels, dx + offset);
    });
    return true;
  }
};

NPU_REGISTER_STAND_IN("_NpuFusedBatchNormV3", BatchNormOp);
NPU_REGISTER_STAND_IN("_NpuFusedBatchNormGradV3", BatchNormGradOp);

}  // namespace
}  // namespace npu_bridge
