// A float32 NHWC convolution and its gradients, as products that read images and filters in place.

#include <optional>

#include "product_stand_in.h"
#include "product_tasks.h"
#include "tensorflow/core/framework/kernel_shape_util.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/tensor_util.h"
#include "tensorflow/core/util/padding.h"

namespace npu_bridge {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;
using tensorflow::TensorShape;

struct Convolution {
  int64_t places() const { return images * down.places * across.places; }
  int64_t patch() const { return down.taps * across.taps * channels; }
  absl::StatusOr<TensorShape> OutputShape() const {
    TensorShape shape;
    TF_RETURN_IF_ERROR(
        TensorShape::BuildTensorShape({images, down.places, across.places, filters}, &shape));
    return shape;
  }
  bool Gives(const Tensor& output) const {
    const auto shape = OutputShape();
    return shape.ok() && *shape == output.shape();
  }

  int64_t images, channels, filters;
  Axis down, across;
};

class ConvolutionStandIn : public ProductStandIn {
 public:
  explicit ConvolutionStandIn(tensorflow::OpKernelConstruction* context)
      : ProductStandIn(context) {
    if (!context->status().ok()) return;
    OP_REQUIRES_OK(context, GetNodeAttr(original(), "padding", &padding_));
    TryGetNodeAttr(original(), "strides", &strides_);
    TryGetNodeAttr(original(), "dilations", &dilations_);
  }

 protected:
  std::optional<Convolution> Describe(const TensorShape& input, const TensorShape& filter) const {
    const auto is_plain = [](const std::vector<int32_t>& steps) {
      return steps.size() == 4 && steps[0] == 1 && steps[3] == 1;
    };
    if (!is_plain(strides_) || !is_plain(dilations_) || input.dims() != 4 || filter.dims() != 4 ||
        input.dim_size(3) != filter.dim_size(2) || input.num_elements() == 0 ||
        filter.num_elements() == 0) {
      return std::nullopt;
    }
    Convolution described{input.dim_size(0), input.dim_size(3), filter.dim_size(3)};
    for (int i : {1, 2}) {
      Axis& axis = i == 1 ? described.down : described.across;
      axis = {input.dim_size(i), 0, filter.dim_size(i - 1), 0, strides_[i], dilations_[i]};
      int64_t before = 0, after = 0;
      const absl::Status status = GetWindowedOutputSizeVerbose(
          axis.pixels, axis.taps, axis.step, axis.stride, padding_, &axis.places, &before, &after);
      const bool fits = (axis.taps - 1) * axis.step < before + axis.pixels + after;
      if (!status.ok() || !fits || (axis.stride > 1 && axis.step > 1)) return std::nullopt;
      axis.first = -before;
    }
    if (IsTiny({described.places(), described.filters, described.patch()})) return std::nullopt;
    return described;
  }

  // The shape that an input spells out, or that of a scalar.
  static TensorShape ShapeIn(const Tensor& sizes) {
    TensorShape shape;
    const bool is_shape = sizes.dims() == 1 && tensorflow::tensor::MakeShape(sizes, &shape).ok();
    return is_shape ? shape : TensorShape();
  }

 private:
  tensorflow::Padding padding_;
  std::vector<int32_t> strides_, dilations_;
};

class ForwardOp : public ConvolutionStandIn {
 public:
  using ConvolutionStandIn::ConvolutionStandIn;

 private:
  bool TryMultiply(OpKernelContext* context, Tensor* y) const override {
    const Tensor &x = context->input(0), &filter = context->input(1);
    const auto c = Describe(x.shape(), filter.shape());
    if (!c || !Allocate(context, c->OutputShape(), y)) return false;
    Product product{{Data(x), c->channels, c->down, c->across},
                    {Data(filter), c->filters},
                    {y->flat<float>().data(), c->filters},
                    {0, c->places()},
                    {0, c->filters},
                    {0, c->patch()}};
    return AddBiasAndRelu(context, &product) && MultiplyOne(context, product);
  }
};

class FilterGradientOp : public ConvolutionStandIn {
 public:
  using ConvolutionStandIn::ConvolutionStandIn;

 private:
  bool TryMultiply(OpKernelContext* context, Tensor* gradient) const override {
    const Tensor &x = context->input(0), &dy = context->input(2);
    const TensorShape shape = ShapeIn(context->input(1));
    const auto c = Describe(x.shape(), shape);
    if (!c || !c->Gives(dy) || !Allocate(context, shape, gradient)) return false;
    return MultiplyOne(context, {{Data(x), c->channels, c->down, c->across, /*is_transposed=*/true},
                                 {Data(dy), c->filters},
                                 {gradient->flat<float>().data(), c->filters},
                                 {0, c->patch()},
                                 {0, c->filters},
                                 {0, c->places()}});
  }
};

// The pixels that lie a stride apart were read by the same taps. Their gradient is a convolution
// of dy with those taps, backwards.
struct Phase {
  Phase(const Axis& forward, int64_t first_pixel) {
    const int64_t stride = forward.stride, padded = first_pixel - forward.first;
    first_tap = padded % stride;
    axis = {forward.places,
            Pieces(forward.pixels - first_pixel, stride),
            Pieces(forward.taps - first_tap, stride),
            padded / stride,
            1,
            -forward.step};
  }

  Axis axis;
  int64_t first_tap;
};

class InputGradientOp : public ConvolutionStandIn {
 public:
  using ConvolutionStandIn::ConvolutionStandIn;

 private:
  bool TryMultiply(OpKernelContext* context, Tensor* gradient) const override {
    const Tensor &filter = context->input(1), &dy = context->input(2);
    const TensorShape shape = ShapeIn(context->input(0));
    const auto c = Describe(shape, filter.shape());
    if (!c || !c->Gives(dy) || !Allocate(context, shape, gradient)) return false;
    auto dx = gradient->flat<float>();
    if (c->down.taps < c->down.stride || c->across.taps < c->across.stride) dx.setZero();

    const int64_t tap = c->channels * c->filters, line = c->across.pixels * c->channels;
    for (int64_t y = 0; y < std::min(c->down.stride, c->down.pixels); ++y) {
      for (int64_t x = 0; x < std::min(c->across.stride, c->across.pixels); ++x) {
        const Phase down(c->down, y), across(c->across, x);
        if (down.axis.taps == 0 || across.axis.taps == 0) continue;
        const Product product{
            {Data(dy), c->filters, down.axis, across.axis},
            {Data(filter) + (down.first_tap * c->across.taps + across.first_tap) * tap, c->filters,
             /*is_transposed=*/true, c->down.stride * c->across.taps * tap, c->across.stride * tap},
            {dx.data() + y * line + x * c->channels, c->down.pixels * line, down.axis.places,
             across.axis.places, c->down.stride * line, c->across.stride * c->channels},
            {0, c->images * down.axis.places * across.axis.places},
            {0, c->channels},
            {0, down.axis.taps * across.axis.taps * c->filters}};
        if (!MultiplyOne(context, product)) return false;
      }
    }
    return true;
  }
};

NPU_REGISTER_STAND_IN("_NpuConv2D", ForwardOp);
NPU_REGISTER_STAND_IN("_NpuConv2DBackpropFilter", FilterGradientOp);
NPU_REGISTER_STAND_IN("_NpuConv2DBackpropInput", InputGradientOp);

}  // namespace
}  // namespace npu_bridge
