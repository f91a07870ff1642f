// A kernel that takes the plain cases of one of TensorFlow's, and leaves it all the others.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>

#include "tame.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace npu_bridge {

// The attribute `original` is the node that it stands for. Whatever is odd goes to that node's
// kernel: a bad shape, for its error, and numbers that are not tame, since where an inf or a NaN
// appears depends on the order of a sum, and on whether a kernel multiplies by its padding.
class StandIn : public tensorflow::OpKernel {
 public:
  explicit StandIn(tensorflow::OpKernelConstruction* context) : OpKernel(context) {
    std::string serialized;
    OP_REQUIRES_OK(context, context->GetAttr("original", &serialized));
    tensorflow::NodeDef node;
    OP_REQUIRES(context, node.ParseFromString(serialized), absl::InternalError("No original node"));
    const tensorflow::OpDef* op = nullptr;
    OP_REQUIRES_OK(context, tensorflow::OpRegistry::Global()->LookUpOpDef(node.op(), &op));
    AddDefaultsToNodeDef(*op, &node);  // An old graph lacks the attributes that came later.
    absl::Status status;
    original_ = CreateOpKernel(context->device_type(), context->device(),
                               context->device()->GetAllocator({}), node,
                               context->graph_def_version(), &status);
    OP_REQUIRES_OK(context, status);
  }

  void Compute(tensorflow::OpKernelContext* context) final {
    if (!TryCompute(context)) ComputeOriginal(context);
  }

 protected:
  // Sets no output and changes no input, unless it gives true.
  virtual bool TryCompute(tensorflow::OpKernelContext* context) const = 0;

  void ComputeOriginal(tensorflow::OpKernelContext* context) const { original_->Compute(context); }
  const tensorflow::NodeDef& original() const { return original_->def(); }

  static const float* Data(const tensorflow::Tensor& tensor) { return tensor.flat<float>().data(); }

  static bool AreTame(std::initializer_list<absl::Span<const float>> vectors) {
    const auto is_tame = [](float x) { return std::abs(x) <= kLargestTame; };
    return std::all_of(vectors.begin(), vectors.end(), [&](auto vector) {
      return std::all_of(vector.begin(), vector.end(), is_tame);
    });
  }

 private:
  std::unique_ptr<tensorflow::OpKernel> original_;
};

#define NPU_REGISTER_STAND_IN(name, ...)                                                       \
  REGISTER_OP(name).Input("inputs: T").Output("outputs: U").Attr("T: list(type)").Attr(        \
      "U: list(type)").Attr("original: string");                                               \
  REGISTER_KERNEL_BUILDER(Name(name).Device(tensorflow::DEVICE_CPU), __VA_ARGS__)

}  // namespace npu_bridge
