// The gradient of max pooling over the rows and columns of channels-last float32 images.

#include <algorithm>
#include <vector>

#include "parallel.h"
#include "pool.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace npu_bridge {
namespace {

using tensorflow::Tensor;

// Where the windows lie along one axis.
struct Axis {
  Axis(int64_t size, int64_t window, int64_t stride, bool pads)
      : size(size),
        window(window),
        stride(stride),
        count((size + stride - (pads ? 1 : window)) / stride),
        before(pads ? std::max<int64_t>((count - 1) * stride + window - size, 0) / 2 : 0) {}

  int64_t Begin(int64_t i) const { return std::max<int64_t>(i * stride - before, 0); }
  int64_t Length(int64_t i) const { return std::min(i * stride - before + window, size) - Begin(i); }

  int64_t size, window, stride, count, before;
};

class MaxPoolGradOp : public tensorflow::OpKernel {
 public:
  explicit MaxPoolGradOp(tensorflow::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("window", &window_));
    OP_REQUIRES_OK(context, context->GetAttr("strides", &strides_));
    OP_REQUIRES_OK(context, context->GetAttr("pads", &pads_));
    OP_REQUIRES(context, std::min({window_[0], window_[1], strides_[0], strides_[1]}) > 0,
                absl::InvalidArgumentError("window and strides must be positive"));
  }

  void Compute(tensorflow::OpKernelContext* context) override {
    const Tensor &images = context->input(0), &grads = context->input(1);
    const auto mismatch = [&] {
      return absl::InvalidArgumentError(
          absl::StrCat("A gradient of shape ", grads.shape().DebugString(),
                       " does not fit pooled images of shape ", images.shape().DebugString()));
    };
    OP_REQUIRES(context, images.dims() == 4 && grads.dims() == 4, mismatch());
    const Axis down(images.dim_size(1), window_[0], strides_[0], pads_);
    const Axis across(images.dim_size(2), window_[1], strides_[1], pads_);
    const int64_t batch = images.dim_size(0), channels = images.dim_size(3);
    OP_REQUIRES(context,
                grads.dim_size(0) == batch && grads.dim_size(1) == down.count &&
                    grads.dim_size(2) == across.count && grads.dim_size(3) == channels,
                mismatch());
    Tensor* results = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, images.shape(), &results));

    const int64_t row = across.size * channels, size = down.size * row;
    const auto route = [&](int64_t begin, int64_t end) {
      const float* grad = grads.flat<float>().data() + begin * down.count * across.count * channels;
      for (int64_t n = begin; n < end; ++n) {
        const float* image = images.flat<float>().data() + n * size;
        float* result = results->flat<float>().data() + n * size;
        std::fill_n(result, size, 0.0f);
        for (int64_t i = 0; i < down.count; ++i) {
          for (int64_t j = 0; j < across.count; ++j, grad += channels) {
            const int64_t corner = down.Begin(i) * row + across.Begin(j) * channels;
            NPU_DISPATCH(RouteToMaximum)({down.Length(i), across.Length(j), channels, row},
                                         image + corner, grad, result + corner);
          }
        }
      }
    };
    ForEachBlock(context, batch, route, 1 + (1 << 16) / (size + 1));
  }

 private:
  std::vector<int32_t> window_, strides_;
  bool pads_;
};

REGISTER_OP("NpuMaxPoolGrad")
    .Input("images: float")
    .Input("grad: float")
    .Output("output: float")
    .Attr("window: list(int) >= 2")
    .Attr("strides: list(int) >= 2")
    .Attr("pads: bool")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape);
REGISTER_KERNEL_BUILDER(Name("NpuMaxPoolGrad").Device(tensorflow::DEVICE_CPU), MaxPoolGradOp);

}  // namespace
}  // namespace npu_bridge
