// ApplyAdam and ResourceApplyAdam in one pass, for float32 without Nesterov momentum,
// and the decay of a whole moment with which a sparse update begins.

#include <cmath>

#include "adam.h"
#include "locked_variables.h"
#include "parallel.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace npu_bridge {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;

enum Input { kVar, kM, kV, kBeta1Power, kBeta2Power, kLr, kBeta1, kBeta2, kEpsilon, kGrad };
constexpr const char* kNames[] = {"var", "m",     "v",     "beta1_power", "beta2_power",
                                  "lr",  "beta1", "beta2", "epsilon",     "grad"};

absl::Status Check(Input input, const Tensor& tensor, const tensorflow::TensorShape& shape) {
  if (tensor.dtype() == tensorflow::DT_FLOAT && tensor.shape() == shape) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      kNames[input], " must be float32 of shape ", shape.DebugString(), ", got ",
      tensorflow::DataTypeString(tensor.dtype()), " of shape ", tensor.shape().DebugString()));
}

absl::Status Apply(OpKernelContext* context) {
  float scalars[kGrad];
  for (Input i : {kBeta1Power, kBeta2Power, kLr, kBeta1, kBeta2, kEpsilon}) {
    TF_RETURN_IF_ERROR(Check(i, context->input(i), {}));
    scalars[i] = context->input(i).scalar<float>()();
  }
  LockedVariables variables(context);
  TF_RETURN_IF_ERROR(variables.Lock(3, absl::StatusCode::kInternal));  // As TensorFlow's fails.
  const Tensor& grad = context->input(kGrad);
  const tensorflow::TensorShape& shape = variables.value(kVar).shape();
  TF_RETURN_IF_ERROR(Check(kGrad, grad, shape));

  const float* old_values[3];
  void* new_values[3];
  for (Input i : {kVar, kM, kV}) {
    TF_RETURN_IF_ERROR(Check(i, variables.value(i), shape));
    old_values[i] = static_cast<const float*>(variables.value(i).data());
    TF_RETURN_IF_ERROR(variables.PrepareWrite(i, &new_values[i]));
  }
  const AdamStep step{
      scalars[kLr] * std::sqrt(1 - scalars[kBeta2Power]) / (1 - scalars[kBeta1Power]),
      1 - scalars[kBeta1],
      1 - scalars[kBeta2],
      scalars[kEpsilon],
      old_values[kVar],
      old_values[kM],
      old_values[kV],
      static_cast<const float*>(grad.data()),
      static_cast<float*>(new_values[kVar]),
      static_cast<float*>(new_values[kM]),
      static_cast<float*>(new_values[kV])};
  ForEachBlock(context, grad.NumElements(),
               [&](int64_t begin, int64_t end) { NPU_DISPATCH(Adam)(step, begin, end); });
  variables.Commit();
  return absl::OkStatus();
}

class AdamOp : public tensorflow::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(OpKernelContext* context) override {
    OP_REQUIRES_OK(context, Apply(context));
    if (context->input_is_ref(kVar)) context->forward_ref_input_to_ref_output(kVar, 0);
  }
};

// Multiplies a variable by a scalar in place, where TensorFlow would make a product and copy it.
class DecayOp : public tensorflow::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(OpKernelContext* context) override {
    OP_REQUIRES_OK(context, Decay(context));
    context->forward_ref_input_to_ref_output(0, 0);
  }

 private:
  static absl::Status Decay(OpKernelContext* context) {
    TF_RETURN_IF_ERROR(Check(kBeta1, context->input(1), {}));
    const float factor = context->input(1).scalar<float>()();
    LockedVariables variables(context);
    TF_RETURN_IF_ERROR(variables.Lock(1));
    float* values = static_cast<float*>(variables.value(0).data());
    ForEachBlock(context, variables.value(0).NumElements(), [&](int64_t begin, int64_t end) {
      NPU_DISPATCH(Scale)(values + begin, factor, end - begin);
    });
    return absl::OkStatus();
  }
};

REGISTER_OP("NpuDecay")
    .Input("var: Ref(float)")
    .Input("factor: float")
    .Output("out: Ref(float)")
    .SetIsStateful()
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape);
REGISTER_KERNEL_BUILDER(Name("NpuDecay").Device(tensorflow::DEVICE_CPU), DecayOp);

#define NPU_ADAM_VALUES                                                                   \
  Input("beta1_power: float").Input("beta2_power: float").Input("lr: float")              \
  .Input("beta1: float").Input("beta2: float").Input("epsilon: float").Input("grad: float") \
  .SetIsStateful()

REGISTER_OP("NpuApplyAdam")
    .Input("var: Ref(float)")
    .Input("m: Ref(float)")
    .Input("v: Ref(float)")
    .NPU_ADAM_VALUES.Output("out: Ref(float)")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape);

REGISTER_OP("NpuResourceApplyAdam")
    .Input("var: resource")
    .Input("m: resource")
    .Input("v: resource")
    .NPU_ADAM_VALUES.SetShapeFn(tensorflow::shape_inference::NoOutputs);

REGISTER_KERNEL_BUILDER(Name("NpuApplyAdam").Device(tensorflow::DEVICE_CPU), AdamOp);
REGISTER_KERNEL_BUILDER(Name("NpuResourceApplyAdam").Device(tensorflow::DEVICE_CPU), AdamOp);

}  // namespace
}  // namespace npu_bridge
