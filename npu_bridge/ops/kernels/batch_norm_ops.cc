// Batch norm in training, on float32 with channels last, and its gradient. Each reads memory twice.

#include <cmath>
#include <vector>

#include "batch_norm.h"
#include "parallel.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/util.h"

namespace npu_bridge {
namespace {

// The cut into blocks follows from the shape alone, so a sum never depends on the threads.
struct Blocks {
  explicit Blocks(const tensorflow::Tensor& x)
      : channels(x.dim_size(3)),
        rows(x.dim_size(0) * x.dim_size(1) * x.dim_size(2)),
        height(std::clamp<int64_t>(32 * 1024 / std::max<int64_t>(channels, 1), 32, 256)),
        count((rows + height - 1) / height),
        first(count * channels),
        second(count * channels) {}

  int64_t Rows(int64_t block) const { return std::min(height, rows - block * height); }

  // Calls work(the block, the offset of its first element).
  template <typename Work>
  void ForEach(tensorflow::OpKernelContext* context, const Work& work) const {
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

class NormKernel : public tensorflow::OpKernel {
 public:
  explicit NormKernel(tensorflow::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("epsilon", &epsilon_));
  }

  void Compute(tensorflow::OpKernelContext* context) final {
    OP_REQUIRES_OK(context, Run(context));
  }

 protected:
  virtual absl::Status Run(tensorflow::OpKernelContext* context) const = 0;

  static absl::Status Check(tensorflow::OpKernelContext* context, const tensorflow::Tensor& x,
                            std::initializer_list<int> vectors) {
    for (int position : vectors) {
      const tensorflow::Tensor& vector = context->input(position);
      if (x.dims() == 4 && vector.dims() == 1 && vector.dim_size(0) == x.dim_size(3)) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "x must have 4 axes, and input ", position, " an element for each of its channels. Got ",
          x.shape().DebugString(), " and ", vector.shape().DebugString()));
    }
    return absl::OkStatus();
  }

  // The first may take over the first input's memory.
  static absl::Status Allocate(tensorflow::OpKernelContext* context,
                               const std::vector<tensorflow::TensorShape>& shapes,
                               float** outputs) {
    for (size_t i = 0; i < shapes.size(); ++i) {
      tensorflow::Tensor* tensor = nullptr;
      TF_RETURN_IF_ERROR(i ? context->allocate_output(i, shapes[i], &tensor)
                           : context->forward_input_or_allocate_output({0}, 0, shapes[0], &tensor));
      outputs[i] = static_cast<float*>(tensor->data());
    }
    return absl::OkStatus();
  }

  static const float* Data(tensorflow::OpKernelContext* context, int position) {
    return static_cast<const float*>(context->input(position).data());
  }

  float epsilon_;
};

class BatchNormOp : public NormKernel {
  using NormKernel::NormKernel;

  absl::Status Run(tensorflow::OpKernelContext* context) const override {
    const tensorflow::Tensor& input = context->input(0);
    TF_RETURN_IF_ERROR(Check(context, input, {1, 2}));
    Blocks blocks(input);
    const int64_t channels = blocks.channels, rows = blocks.rows;
    const float *x = Data(context, 0), *gamma = Data(context, 1), *beta = Data(context, 2);
    const tensorflow::TensorShape vector{channels};
    float* outputs[6];
    TF_RETURN_IF_ERROR(
        Allocate(context, {input.shape(), vector, vector, vector, vector, {}}, outputs));
    const auto [y, mean, unbiased, saved_mean, variance, unused] = outputs;
    *unused = 0;

    blocks.ForEach(context, [&](int64_t block, int64_t offset) {
      NPU_DISPATCH(SumMoments)(x + offset, blocks.Rows(block), channels,
                               blocks.first.data() + block * channels,
                               blocks.second.data() + block * channels);
    });
    std::vector<double> means = blocks.Total(blocks.first), squares = blocks.Total(blocks.second);
    // The last bit of a large mean shows in every output, so it is rounded as TensorFlow rounds it.
    const bool divides = tensorflow::IsMKLEnabled();
    for (int64_t c = 0; c < channels; ++c) {
      const float sum = means[c];
      means[c] /= rows;
      mean[c] = saved_mean[c] = divides ? means[c] : sum * (1.0f / rows);
    }
    for (int64_t block = 0; block < blocks.count; ++block) {
      const double height = blocks.Rows(block), share = 1 / height;
      for (int64_t c = 0; c < channels; ++c) {
        const double distance = blocks.first[block * channels + c] * share - means[c];
        squares[c] += height * distance * distance;
      }
    }
    std::vector<float> scale(channels);
    for (int64_t c = 0; c < channels; ++c) {
      variance[c] = squares[c] / rows;
      unbiased[c] = squares[c] / (rows > 1 ? rows - 1 : rows);
      scale[c] = gamma[c] / std::sqrt(variance[c] + epsilon_);
    }
    blocks.ForEach(context, [&, mean = mean, y = y](int64_t block, int64_t offset) {
      NPU_DISPATCH(Rescale)(x + offset, mean, scale.data(), beta, nullptr, nullptr,
                            blocks.Rows(block), channels, y + offset);
    });
    return absl::OkStatus();
  }
};

class BatchNormGradOp : public NormKernel {
  using NormKernel::NormKernel;

  absl::Status Run(tensorflow::OpKernelContext* context) const override {
    const tensorflow::Tensor& input = context->input(1);
    TF_RETURN_IF_ERROR(Check(context, input, {2, 3, 4}));
    if (context->input(0).shape() != input.shape()) {
      return absl::InvalidArgumentError("x and y_backprop must have the same shape");
    }
    Blocks blocks(input);
    const int64_t channels = blocks.channels;
    const float *dy = Data(context, 0), *x = Data(context, 1), *gamma = Data(context, 2);
    const float *mean = Data(context, 3), *variance = Data(context, 4);
    const tensorflow::TensorShape vector{channels}, empty({0});
    float* outputs[5];
    TF_RETURN_IF_ERROR(Allocate(context, {input.shape(), vector, vector, empty, empty}, outputs));
    float *dx = outputs[0], *dgamma = outputs[1], *dbeta = outputs[2];

    blocks.ForEach(context, [&](int64_t block, int64_t offset) {
      NPU_DISPATCH(SumSlopes)(dy + offset, x + offset, mean, blocks.Rows(block), channels,
                              blocks.first.data() + block * channels,
                              blocks.second.data() + block * channels);
    });
    const std::vector<double> sums = blocks.Total(blocks.first);
    const std::vector<double> products = blocks.Total(blocks.second);
    std::vector<float> x_scale(channels), shift(channels), dy_scale(channels);
    for (int64_t c = 0; c < channels; ++c) {
      const double inverse = 1 / std::sqrt(double(variance[c]) + epsilon_);
      dbeta[c] = sums[c];
      dgamma[c] = blocks.rows ? products[c] * inverse : 0;
      dy_scale[c] = gamma[c] * inverse;
      x_scale[c] = -gamma[c] * inverse * inverse * inverse * products[c] / blocks.rows;
      shift[c] = -gamma[c] * inverse * sums[c] / blocks.rows;
    }
    blocks.ForEach(context, [&](int64_t block, int64_t offset) {
      NPU_DISPATCH(Rescale)(x + offset, mean, x_scale.data(), shift.data(), dy + offset,
                            dy_scale.data(), blocks.Rows(block), channels, dx + offset);
    });
    return absl::OkStatus();
  }
};

// The signatures are those of TensorFlow's ops.
#define NPU_NORM_ATTRIBUTES                                                                     \
  Attr("T: {float}").Attr("U: {float}").Attr("epsilon: float").Attr("data_format: string")      \
  .Attr("is_training: bool").SetShapeFn(tensorflow::shape_inference::UnknownShape)

REGISTER_OP("_NpuFusedBatchNormV3")
    .Input("x: T").Input("scale: U").Input("offset: U").Input("mean: U").Input("variance: U")
    .Output("y: T").Output("batch_mean: U").Output("batch_variance: U")
    .Output("reserve_space_1: U").Output("reserve_space_2: U").Output("reserve_space_3: U")
    .Attr("exponential_avg_factor: float = 1.0")
    .NPU_NORM_ATTRIBUTES;
REGISTER_OP("_NpuFusedBatchNormGradV3")
    .Input("y_backprop: T").Input("x: T").Input("scale: U")
    .Input("reserve_space_1: U").Input("reserve_space_2: U").Input("reserve_space_3: U")
    .Output("x_backprop: T").Output("scale_backprop: U").Output("offset_backprop: U")
    .Output("reserve_space_4: U").Output("reserve_space_5: U")
    .NPU_NORM_ATTRIBUTES;
REGISTER_KERNEL_BUILDER(Name("_NpuFusedBatchNormV3").Device(tensorflow::DEVICE_CPU), BatchNormOp);
REGISTER_KERNEL_BUILDER(Name("_NpuFusedBatchNormGradV3").Device(tensorflow::DEVICE_CPU),
                        BatchNormGradOp);

}  // namespace
}  // namespace npu_bridge
