// IteratorGetNext without a change of threads, for a step that runs on its caller's thread.

#include <memory>

#include "tensorflow/core/framework/op_kernel.h"

namespace npu_bridge {
namespace {

constexpr int kMostNestedReads = 8;

// Wraps TensorFlow's kernel, which hands every call to a thread of its own. That keeps the pool's
// threads free for the dataset's functions, and is needless in a step that uses no pool.
class GetNextKernel : public tensorflow::AsyncOpKernel {
 public:
  explicit GetNextKernel(tensorflow::OpKernelConstruction* context) : AsyncOpKernel(context) {
    tensorflow::NodeDef node = context->def();
    node.mutable_attr()->erase("_kernel");
    absl::Status status;
    stock_ = tensorflow::CreateOpKernel(context->device_type(), context->device(),
                                        context->device()->GetAllocator({}), node,
                                        context->graph_def_version(), &status);
    OP_REQUIRES_OK(context, status);
  }

  void ComputeAsync(tensorflow::OpKernelContext* context, DoneCallback done) override {
    // The ops that follow run inside `done`, so a loop of reads would overflow the stack.
    static thread_local int depth = 0;
    if (stock_->AsAsync() && (!context->run_all_kernels_inline() || depth >= kMostNestedReads)) {
      return stock_->AsAsync()->ComputeAsync(context, std::move(done));
    }
    stock_->Compute(context);
    ++depth;
    done();
    --depth;
  }

 private:
  std::unique_ptr<tensorflow::OpKernel> stock_;
};

REGISTER_KERNEL_BUILDER(Name("IteratorGetNext").Device(tensorflow::DEVICE_CPU).Label("npu_bridge"),
                        GetNextKernel);

}  // namespace
}  // namespace npu_bridge
