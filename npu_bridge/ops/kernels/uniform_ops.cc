// RandomUniform on float32, with TensorFlow's bits. Dropout draws a number for each element.

#include "parallel.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/tensor_util.h"
#include "tensorflow/core/util/guarded_philox_random.h"
#include "uniform.h"

namespace npu_bridge {
namespace {

class UniformOp : public tensorflow::OpKernel {
 public:
  explicit UniformOp(tensorflow::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, generator_.Init(context));
  }

  void Compute(tensorflow::OpKernelContext* context) override {
    tensorflow::TensorShape shape;
    OP_REQUIRES_OK(context, tensorflow::tensor::MakeShape(context->input(0), &shape));
    tensorflow::Tensor* output = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, shape, &output));
    // As many as TensorFlow's kernel reserves, so that the next run goes on where its would.
    const auto philox = generator_.ReserveRandomOutputs(shape.num_elements(), 256);
    const auto& counter = philox.counter();
    const PhiloxState state{counter[0] | uint64_t{counter[1]} << 32,
                            counter[2] | uint64_t{counter[3]} << 32,
                            {philox.key()[0], philox.key()[1]}};
    ForEachBlock(context, shape.num_elements(), [&](int64_t begin, int64_t end) {
      NPU_DISPATCH(Uniform)(state, begin, end, static_cast<float*>(output->data()));
    });
  }

 private:
  tensorflow::GuardedPhiloxRandom generator_;
};

REGISTER_OP("_NpuRandomUniform")
    .Input("shape: T")
    .Output("output: dtype")
    .Attr("seed: int = 0")
    .Attr("seed2: int = 0")
    .Attr("dtype: {float}")
    .Attr("T: {int32, int64}")
    .SetIsStateful()
    .SetShapeFn(tensorflow::shape_inference::RandomShape);
REGISTER_KERNEL_BUILDER(Name("_NpuRandomUniform").Device(tensorflow::DEVICE_CPU), UniformOp);

}  // namespace
}  // namespace npu_bridge
