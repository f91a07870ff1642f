// The ops that round float32 values as the device would, and the flag that an overflow raises.

#include <atomic>
#include <type_traits>

#include "parallel.h"
#include "round.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"

namespace npu_bridge {
namespace {

using tensorflow::DEVICE_CPU;
using tensorflow::OpKernel;
using tensorflow::OpKernelConstruction;
using tensorflow::OpKernelContext;
using tensorflow::Tensor;
using tensorflow::shape_inference::UnchangedShape;

// What the script has chosen: 1 for inf, 0 for saturation, and -1 if it has not.
std::atomic<int> overflow_gives_inf{-1};

// Each session has one.
struct OverflowFlag : tensorflow::ResourceBase {
  std::string DebugString() const override { return "overflow flag"; }
  std::atomic<bool> raised{false};
};

// The base of the kernels that use their session's flag.
class FlagKernel : public OpKernel {
 public:
  explicit FlagKernel(OpKernelConstruction* context) : OpKernel(context) {
    tensorflow::ResourceMgr* resources = context->resource_manager();
    OP_REQUIRES(context, resources, absl::UnimplementedError("Constant folding has no flag"));
    const auto create = [](OverflowFlag** made) {
      *made = new OverflowFlag;
      return absl::OkStatus();
    };
    OverflowFlag* found = nullptr;
    OP_REQUIRES_OK(context, resources->LookupOrCreate<OverflowFlag>("npu_bridge", "overflow",
                                                                    &found, create));
    flag_.reset(found);
  }

 protected:
  tensorflow::core::RefCountPtr<OverflowFlag> flag_;
};

// The silent form holds no flag: constant folding runs it on a device that has no resources.
template <bool kReports, typename Base = std::conditional_t<kReports, FlagKernel, OpKernel>>
class RoundKernel : public Base {
 public:
  explicit RoundKernel(OpKernelConstruction* context) : Base(context) {
    tensorflow::DataType type;
    OP_REQUIRES_OK(context, context->GetAttr("type", &type));
    type_ = type == tensorflow::DT_HALF       ? ElementType::kFloat16
            : type == tensorflow::DT_BFLOAT16 ? ElementType::kBFloat16
                                              : ElementType::kFloat32;
    std::string overflow;
    OP_REQUIRES_OK(context, context->GetAttr("overflow", &overflow));
    inf_by_default_ = overflow == "inf by default";
    may_give_inf_ = inf_by_default_ || (kReports && overflow == "saturates by default");
  }

  void Compute(OpKernelContext* context) override {
    const Tensor& x = context->input(0);
    Tensor* y = nullptr;
    OP_REQUIRES_OK(context, context->forward_input_or_allocate_output({0}, 0, x.shape(), &y));
    const float* from = x.flat<float>().data();
    float* to = y->flat<float>().data();
    const int chosen = overflow_gives_inf;
    const bool saturate = !may_give_inf_ || !(chosen < 0 ? inf_by_default_ : chosen);
    ForEachBlock(context, x.NumElements(), [&](int64_t begin, int64_t end) {
      const bool overflowed =
          NPU_DISPATCH(Round)(type_, saturate, from + begin, to + begin, end - begin);
      if constexpr (kReports) {
        if (overflowed) this->flag_->raised = true;
      }
    });
  }

  // The next op wants the same data: a move to another thread would cost more than the rounding.
  bool IsExpensive() override { return false; }

 private:
  ElementType type_;
  bool inf_by_default_, may_give_inf_;
};

template <typename T>
class ReadOverflowKernel : public FlagKernel {
 public:
  using FlagKernel::FlagKernel;

  void Compute(OpKernelContext* context) override {
    Tensor* status = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, context->input(0).shape(), &status));
    status->flat<T>().setConstant(T(flag_->raised ? 1 : 0));
  }
};

class ClearOverflowKernel : public FlagKernel {
 public:
  using FlagKernel::FlagKernel;
  void Compute(OpKernelContext*) override { flag_->raised = false; }
};

// The values of `Overflow` in runtime/chips.py.
constexpr char kOverflowAttr[] =
    "overflow: {'saturates', 'saturates by default', 'inf by default'} = 'saturates by default'";

// Stateful, so that it is never folded into a constant and raises the flag on every run.
REGISTER_OP("NpuRound")
    .Input("x: float")
    .Output("y: float")
    .Attr("type: {half, bfloat16}")
    .Attr(kOverflowAttr)
    .SetIsStateful()
    .SetShapeFn(UnchangedShape);
REGISTER_KERNEL_BUILDER(Name("NpuRound").Device(DEVICE_CPU), RoundKernel<true>);

// Raises no flag, and gives inf only on a chip that does so by default. The type float is HF32.
REGISTER_OP("NpuClamp")
    .Input("x: float")
    .Output("y: float")
    .Attr("type: {half, bfloat16, float}")
    .Attr(kOverflowAttr)
    .SetShapeFn(UnchangedShape);
REGISTER_KERNEL_BUILDER(Name("NpuClamp").Device(DEVICE_CPU), RoundKernel<false>);

REGISTER_OP("NpuReadOverflow")
    .Input("like: T")
    .Output("status: T")
    .Attr("T: {float, int32}")
    .SetIsStateful()
    .SetShapeFn(UnchangedShape);
REGISTER_KERNEL_BUILDER(Name("NpuReadOverflow").Device(DEVICE_CPU).TypeConstraint<float>("T"),
                        ReadOverflowKernel<float>);
REGISTER_KERNEL_BUILDER(Name("NpuReadOverflow").Device(DEVICE_CPU).TypeConstraint<int32_t>("T"),
                        ReadOverflowKernel<int32_t>);

REGISTER_OP("NpuClearOverflow").SetIsStateful().SetShapeFn(tensorflow::shape_inference::NoOutputs);
REGISTER_KERNEL_BUILDER(Name("NpuClearOverflow").Device(DEVICE_CPU), ClearOverflowKernel);

}  // namespace

// For native.py, which calls this through ctypes.
extern "C" __attribute__((visibility("default"))) void npu_bridge_set_overflow_gives_inf(int is) {
  overflow_gives_inf = is;
}

}  // namespace npu_bridge
