// A kernel that takes the plain cases of one of TensorFlow's, and leaves it all the others.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "product.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace npu_bridge {

// The attribute `original` is the node that it stands for. Whatever is odd goes to that node's
// kernel: a bad shape, for its error, and a result with an inf or a NaN, since where those appear
// depends on whether a kernel multiplies by its padding.
class StandIn : public tensorflow::OpKernel {
 public:
  explicit StandIn(tensorflow::OpKernelConstruction* context) : OpKernel(context) {
    std::string serialized;
    OP_REQUIRES_OK(context, context->GetAttr("original", &serialized));
    tensorflow::NodeDef node;
    OP_REQUIRES(context, node.ParseFromString(serialized), absl::InternalError("No original node"));
    absl::Status status;
    original_ = CreateOpKernel(context->device_type(), context->device(),
                               context->device()->GetAllocator({}), node,
                               context->graph_def_version(), &status);
    OP_REQUIRES_OK(context, status);
    std::vector<std::string> fused;
    TryGetNodeAttr(node, "fused_ops", &fused);
    has_relu_ = fused.size() == 2;
  }

  void Compute(tensorflow::OpKernelContext* context) final {
    tensorflow::Tensor result;
    if (HasEmptyInput(context) || !TryCompute(context, &result)) {
      result = {};
      return original_->Compute(context);
    }
    context->set_output(0, std::move(result));
  }

 protected:
  virtual bool TryCompute(tensorflow::OpKernelContext* context,
                          tensorflow::Tensor* result) const = 0;

  const tensorflow::NodeDef& original() const { return original_->def(); }

  // A product of such sizes has too little to gain for giving up TensorFlow's bits.
  static bool IsTiny(std::initializer_list<int64_t> sizes) { return std::max(sizes) <= 16; }

  static bool Allocate(tensorflow::OpKernelContext* context,
                       const absl::StatusOr<tensorflow::TensorShape>& shape,
                       tensorflow::Tensor* result) {
    return shape.ok() && context->allocate_temp(tensorflow::DT_FLOAT, *shape, result).ok();
  }

  // A third input is a bias.
  bool AddBiasAndRelu(tensorflow::OpKernelContext* context, Product* product) const {
    if (context->num_inputs() == 2) return true;
    const tensorflow::Tensor& bias = context->input(2);
    product->bias = bias.flat<float>().data(), product->has_relu = has_relu_;
    return bias.dims() == 1 && bias.NumElements() == product->columns.end;
  }

 private:
  static bool HasEmptyInput(tensorflow::OpKernelContext* context) {
    for (int i = 0; i < context->num_inputs(); ++i) {
      if (context->input(i).NumElements() == 0) return true;
    }
    return false;
  }

  std::unique_ptr<tensorflow::OpKernel> original_;
  bool has_relu_ = false;
};

#define NPU_REGISTER_STAND_IN(name, ...)                                                       \
  REGISTER_OP(name).Input("inputs: T").Output("output: float").Attr("T: list(type)").Attr(     \
      "original: string");                                                                     \
  REGISTER_KERNEL_BUILDER(Name(name).Device(tensorflow::DEVICE_CPU), __VA_ARGS__)

}  // namespace npu_bridge
