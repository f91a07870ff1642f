// The AdamW ops: one on tensors, and one each on lists of reference and resource variables.

#include <algorithm>
#include <cmath>
#include <vector>

#include "adamw.h"
#include "locked_variables.h"
#include "parallel.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace npu_bridge {
namespace {

using tensorflow::DataType;
using tensorflow::DataTypeString;
using tensorflow::OpKernel;
using tensorflow::OpKernelConstruction;
using tensorflow::OpKernelContext;
using tensorflow::Tensor;
using tensorflow::shape_inference::InferenceContext;

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Every op's last inputs.
#define NPU_ADAMW_HYPERPARAMETERS                                  \
  Input("lr: double").Input("beta1: double").Input("beta2: double") \
  .Input("weight_decay: double").Input("epsilon: double").Input("step: int64")

absl::Status ReadCoefficients(OpKernelContext* context, bool negate_gradient,
                              AdamWCoefficients* c) {
  enum { kLr, kBeta1, kBeta2, kWeightDecay, kEpsilon, kStep, kCount };
  constexpr const char* kNames[] = {"lr", "beta1", "beta2", "weight_decay", "epsilon", "step"};

  double values[kCount];
  for (int i = 0; i < kCount; ++i) {
    const Tensor& input = context->input(context->num_inputs() - kCount + i);
    if (input.dims() != 0) {
      return Invalid(kNames[i], " must be a scalar, got shape ", input.shape().DebugString());
    }
    values[i] = i == kStep ? input.scalar<int64_t>()() : input.scalar<double>()();
  }
  for (int i : {kBeta1, kBeta2}) {
    if (!(values[i] >= 0 && values[i] < 1)) {
      return Invalid(kNames[i], " must be in [0, 1), got ", values[i]);
    }
  }
  const double beta1 = values[kBeta1], beta2 = values[kBeta2], step = values[kStep];
  if (step < 1) return Invalid("step must be at least 1, got ", step);

  c->beta1 = beta1;
  c->grad_share = negate_gradient ? beta1 - 1 : 1 - beta1;
  c->beta2 = beta2;
  c->square_share = 1 - beta2;
  c->m_correction = 1 / (1 - std::pow(beta1, step));
  c->root_v_correction = 1 / std::sqrt(1 - std::pow(beta2, step));
  c->epsilon = values[kEpsilon];
  c->weight_decay = values[kWeightDecay];
  c->lr = values[kLr];
  return absl::OkStatus();
}

ElementType ToElementType(DataType type) {
  if (type == tensorflow::DT_HALF) return ElementType::kFloat16;
  return type == tensorflow::DT_BFLOAT16 ? ElementType::kBFloat16 : ElementType::kFloat32;
}

absl::Status CheckOperand(const char* name, const Tensor& operand, DataType type,
                          const Tensor& var) {
  if (operand.dtype() != type) {
    return Invalid(name, " must have type ", DataTypeString(type), ", got ",
                   DataTypeString(operand.dtype()));
  }
  if (!operand.IsSameSize(var)) {
    return Invalid(name, " must have the shape of var, ", var.shape().DebugString(), ", got ",
                   operand.shape().DebugString());
  }
  return absl::OkStatus();
}

// Checks one weight's operands and fills in all of `arrays` but the outputs.
absl::Status Describe(const Tensor& var, const Tensor& grad, const Tensor& m, const Tensor& v,
                      DataType weight_type, DataType slot_type, bool decays, AdamWArrays* arrays) {
  TF_RETURN_IF_ERROR(CheckOperand("var", var, weight_type, var));
  TF_RETURN_IF_ERROR(CheckOperand("grad", grad, weight_type, var));
  TF_RETURN_IF_ERROR(CheckOperand("m", m, slot_type, var));
  TF_RETURN_IF_ERROR(CheckOperand("v", v, slot_type, var));
  *arrays = {ToElementType(weight_type), ToElementType(slot_type), decays, var.NumElements(),
             var.data(), grad.data(), m.data(), v.data(), nullptr, nullptr, nullptr};
  return absl::OkStatus();
}

// Treats the weights as one long array, so that threads share the work evenly whatever the sizes.
void Update(OpKernelContext* context, const AdamWCoefficients& coefficients,
            const std::vector<AdamWArrays>& weights) {
  std::vector<int64_t> starts{0};
  starts.reserve(weights.size() + 1);
  for (const AdamWArrays& weight : weights) starts.push_back(starts.back() + weight.size);

  auto* loop = NPU_DISPATCH(AdamW);
  ForEachBlock(context, starts.back(), [&](int64_t begin, int64_t end) {
    size_t i = std::upper_bound(starts.begin(), starts.end(), begin) - starts.begin() - 1;
    for (; starts[i] < end; ++i) {
      loop(coefficients, weights[i], std::max(begin, starts[i]) - starts[i],
           std::min(end, starts[i + 1]) - starts[i]);
    }
  });
}

class AdamWOp : public OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(OpKernelContext* context) override {
    AdamWCoefficients coefficients;
    OP_REQUIRES_OK(context, ReadCoefficients(context, /*negate_gradient=*/false, &coefficients));
    const Tensor& var = context->input(0);
    AdamWArrays arrays;
    OP_REQUIRES_OK(context, Describe(var, context->input(1), context->input(2), context->input(3),
                                     var.dtype(), var.dtype(), /*decays=*/true, &arrays));
    Tensor* y;
    OP_REQUIRES_OK(context, context->allocate_output(0, var.shape(), &y));
    arrays.new_var = y->data();
    Update(context, coefficients, {arrays});
  }
};

// Inputs: N vars, N ms, N vs, N grads, the hyperparameters.
class ApplyAdamWOp : public OpKernel {
 public:
  explicit ApplyAdamWOp(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("N", &count_));
    OP_REQUIRES_OK(context, context->GetAttr("T", &weight_type_));
    OP_REQUIRES_OK(context, context->GetAttr("S", &slot_type_));
    OP_REQUIRES_OK(context, context->GetAttr("decays", &decays_));
    OP_REQUIRES_OK(context, context->GetAttr("negate_gradient", &negate_gradient_));
    OP_REQUIRES(context, static_cast<int>(decays_.size()) == count_,
                Invalid("decays must have ", count_, " entries, got ", decays_.size()));
    OP_REQUIRES(context, slot_type_ == weight_type_ || slot_type_ == tensorflow::DT_FLOAT,
                Invalid("m and v must be float32 or of var's type, got ",
                        DataTypeString(slot_type_)));
  }

  void Compute(OpKernelContext* context) override { OP_REQUIRES_OK(context, Apply(context)); }

 private:
  absl::Status Apply(OpKernelContext* context) const {
    AdamWCoefficients coefficients;
    TF_RETURN_IF_ERROR(ReadCoefficients(context, negate_gradient_, &coefficients));
    LockedVariables variables(context);
    TF_RETURN_IF_ERROR(variables.Lock(3 * count_));

    std::vector<AdamWArrays> weights(count_);
    for (int i = 0; i < count_; ++i) {
      const int var = i, m = count_ + i, v = 2 * count_ + i, grad = 3 * count_ + i;
      AdamWArrays& arrays = weights[i];
      TF_RETURN_IF_ERROR(Describe(variables.value(var), context->input(grad), variables.value(m),
                                  variables.value(v), weight_type_, slot_type_, decays_[i],
                                  &arrays));
      TF_RETURN_IF_ERROR(variables.PrepareWrite(var, &arrays.new_var));
      TF_RETURN_IF_ERROR(variables.PrepareWrite(m, &arrays.new_m));
      TF_RETURN_IF_ERROR(variables.PrepareWrite(v, &arrays.new_v));
    }
    Update(context, coefficients, weights);
    variables.Commit();
    return absl::OkStatus();
  }

  int count_;
  DataType weight_type_;
  DataType slot_type_;
  std::vector<bool> decays_;
  bool negate_gradient_;
};

#define NPU_APPLY_ADAMW_SIGNATURE                                \
  Input("grad: N * T").NPU_ADAMW_HYPERPARAMETERS                 \
  .Attr("N: int >= 1")                                           \
  .Attr("T: {float, half, bfloat16}")                            \
  .Attr("S: {float, half, bfloat16}")                            \
  .Attr("decays: list(bool)")                                    \
  .Attr("negate_gradient: bool")                                 \
  .SetIsStateful()                                               \
  .SetShapeFn([](InferenceContext*) { return absl::OkStatus(); })

REGISTER_OP("NpuAdamW")
    .Input("var: T")
    .Input("grad: T")
    .Input("m: T")
    .Input("v: T")
    .NPU_ADAMW_HYPERPARAMETERS
    .Output("y: T")
    .Attr("T: {float, half, bfloat16}")
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(0, context->input(0));
      return absl::OkStatus();
    });

REGISTER_OP("NpuApplyAdamW")
    .Input("var: Ref(N * T)")
    .Input("m: Ref(N * S)")
    .Input("v: Ref(N * S)")
    .NPU_APPLY_ADAMW_SIGNATURE;

REGISTER_OP("NpuResourceApplyAdamW")
    .Input("var: N * resource")
    .Input("m: N * resource")
    .Input("v: N * resource")
    .NPU_APPLY_ADAMW_SIGNATURE;

REGISTER_KERNEL_BUILDER(Name("NpuAdamW").Device(tensorflow::DEVICE_CPU), AdamWOp);
REGISTER_KERNEL_BUILDER(Name("NpuApplyAdamW").Device(tensorflow::DEVICE_CPU), ApplyAdamWOp);
REGISTER_KERNEL_BUILDER(Name("NpuResourceApplyAdamW").Device(tensorflow::DEVICE_CPU), ApplyAdamWOp);

}  // namespace
}  // namespace npu_bridge
