// Float32 matrix products, batched or not.

#include "matrices.h"
#include "stand_in.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

namespace npu_bridge {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;

// For serving: it gives a row the same bits in any batch.
class MatMulOp : public tensorflow::OpKernel {
 public:
  explicit MatMulOp(tensorflow::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("adj_x", &transposes_x_));
    OP_REQUIRES_OK(context, context->GetAttr("adj_y", &transposes_y_));
    OP_REQUIRES_OK(context, context->GetAttr("is_batched", &is_batched_));
  }

  void Compute(OpKernelContext* context) override {
    const Tensor &x = context->input(0), &y = context->input(1);
    const auto mismatch = [&] {
      return absl::InvalidArgumentError(absl::StrCat("Matrix size-incompatible: In[0]: ",
                                                     x.shape().DebugString(),
                                                     ", In[1]: ", y.shape().DebugString()));
    };
    OP_REQUIRES(context, x.dims() >= 2 && y.dims() >= 2, mismatch());
    OP_REQUIRES(context, is_batched_ || x.dims() + y.dims() == 4, mismatch());
    const Matrices matrices(x, transposes_x_, y, transposes_y_);
    OP_REQUIRES(context, matrices.fit(), mismatch());

    const auto shape = matrices.ProductShape();
    OP_REQUIRES_OK(context, shape.status());
    Tensor* product = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, *shape, &product));
    if (x.NumElements() == 0 || y.NumElements() == 0) {
      product->flat<float>().setZero();
      return;
    }
    float* result = product->flat<float>().data();
    MultiplyEach(context, matrices.count(), [&](int64_t i) { return matrices.At(i, result); });
  }

 private:
  bool transposes_x_, transposes_y_, is_batched_;
};

REGISTER_OP("NpuMatMul")
    .Input("x: float")
    .Input("y: float")
    .Output("output: float")
    .Attr("adj_x: bool")
    .Attr("adj_y: bool")
    .Attr("is_batched: bool = true")
    .SetShapeFn(tensorflow::shape_inference::BatchMatMulV2Shape);
REGISTER_KERNEL_BUILDER(Name("NpuMatMul").Device(tensorflow::DEVICE_CPU), MatMulOp);

template <bool kIsBatched>
class MatMulStandIn : public StandIn {
 public:
  explicit MatMulStandIn(tensorflow::OpKernelConstruction* context) : StandIn(context) {
    if (!context->status().ok()) return;
    TryGetNodeAttr(original(), kIsBatched ? "adj_x" : "transpose_a", &transposes_x_);
    TryGetNodeAttr(original(), kIsBatched ? "adj_y" : "transpose_b", &transposes_y_);
  }

 private:
  bool TryCompute(OpKernelContext* context, Tensor* result) const override {
    const Tensor &x = context->input(0), &y = context->input(1);
    if (x.dims() < 2 || y.dims() < 2 || (!kIsBatched && x.dims() + y.dims() > 4)) return false;
    const Matrices matrices(x, transposes_x_, y, transposes_y_);
    if (!matrices.fit() || !Pays(matrices, x)) return false;
    if (!Allocate(context, matrices.ProductShape(), result)) return false;

    float* data = result->flat<float>().data();
    if (kIsBatched) {
      return MultiplyEach(context, matrices.count(),
                          [&](int64_t i) { return matrices.At(i, data); });
    }
    Product product = matrices.At(0, data);
    return AddBiasAndRelu(context, &product) && MultiplyOne(context, product);
  }

  // A narrow product leaves most of each vector unused, and few rows cannot repay a transposition.
  bool Pays(const Matrices& matrices, const Tensor& x) const {
    constexpr int64_t kNarrow = 4, kLarge = 1 << 14, kFewRows = 32;
    const bool is_narrow = matrices.columns() <= (x.NumElements() > kLarge ? kNarrow : 1);
    return !is_narrow && !(transposes_y_ && matrices.rows() < kFewRows) &&
           !IsTiny({matrices.count(), matrices.rows(), matrices.columns(), matrices.depth()});
  }

  bool transposes_x_ = false, transposes_y_ = false;
};

NPU_REGISTER_STAND_IN("_NpuMatMul", MatMulStandIn<false>);
NPU_REGISTER_STAND_IN("_NpuBatchMatMulV2", MatMulStandIn<true>);

}  // namespace
}  // namespace npu_bridge
