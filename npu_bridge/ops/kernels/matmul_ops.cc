// Float32 matrix products, batched or not.

#include "matrices.h"
#include "product_stand_in.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

namespace npu_bridge {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;

bool AreMatrices(const Tensor& x, const Tensor& y, bool is_batched) {
  return x.dims() >= 2 && y.dims() >= 2 && (is_batched || x.dims() + y.dims() == 4);
}

// For serving: it gives a row the same bits in any batch.
class RowExactMatMulOp : public ProductStandIn {
 public:
  explicit RowExactMatMulOp(tensorflow::OpKernelConstruction* context) : ProductStandIn(context) {
    OP_REQUIRES_OK(context, context->GetAttr("adj_x", &transposes_x_));
    OP_REQUIRES_OK(context, context->GetAttr("adj_y", &transposes_y_));
  }

 private:
  bool TryMultiply(OpKernelContext* context, Tensor* result) const override {
    const Tensor &x = context->input(0), &y = context->input(1);
    if (!AreMatrices(x, y, original().op() != "MatMul")) return false;
    const Matrices matrices(x, transposes_x_, y, transposes_y_);
    if (!matrices.fit() || !Allocate(context, matrices.ProductShape(), result)) return false;
    auto ours = result->flat<float>();
    const auto product = [&](int64_t i) { return matrices.At(i, ours.data()); };
    if (MultiplyEach(context, matrices.count(), product)) return true;

    // One request's overflow must not change the bits of the others.
    ComputeOriginal(context);
    const std::unique_ptr<Tensor> output(context->release_output(0).tensor);
    if (!context->status().ok()) return true;
    const auto theirs = output->flat<float>();
    ours = (ours.isfinite() && theirs.isfinite()).select(ours, theirs);
    return true;
  }

  bool transposes_x_, transposes_y_;
};

REGISTER_OP("NpuMatMul")
    .Input("x: float")
    .Input("y: float")
    .Output("output: float")
    .Attr("adj_x: bool")
    .Attr("adj_y: bool")
    .Attr("original: string")
    .SetShapeFn(tensorflow::shape_inference::BatchMatMulV2Shape);
REGISTER_KERNEL_BUILDER(Name("NpuMatMul").Device(tensorflow::DEVICE_CPU), RowExactMatMulOp);

template <bool kIsBatched>
class MatMulStandIn : public ProductStandIn {
 public:
  explicit MatMulStandIn(tensorflow::OpKernelConstruction* context) : ProductStandIn(context) {
    if (!context->status().ok()) return;
    TryGetNodeAttr(original(), kIsBatched ? "adj_x" : "transpose_a", &transposes_x_);
    TryGetNodeAttr(original(), kIsBatched ? "adj_y" : "transpose_b", &transposes_y_);
  }

 private:
  bool TryMultiply(OpKernelContext* context, Tensor* result) const override {
    const Tensor &x = context->input(0), &y = context->input(1);
    if (!AreMatrices(x, y, kIsBatched)) return false;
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
