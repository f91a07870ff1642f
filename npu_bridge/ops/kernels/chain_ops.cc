// Runs a chain of elementwise ops tile by tile, so that values in between stay in the L1 cache.

#include <cstring>
#include <memory>

#include "chain_schedule.h"
#include "overflow.h"
#include "parallel.h"
#include "round.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace npu_bridge {
namespace {

constexpr int kTile = 512;
struct alignas(64) Tile {
  float values[kTile];
};

void BroadcastInto(const Broadcast& broadcast, const float* from, int64_t begin, int size,
                   float* to) {
  while (size > 0) {
    int64_t offset = 0, rest = begin;
    for (size_t axis = 0; axis < broadcast.sizes.size(); ++axis) {
      offset += rest % broadcast.sizes[axis] * broadcast.strides[axis];
      rest /= broadcast.sizes[axis];
    }
    const int run = std::min<int64_t>(size, broadcast.sizes[0] - begin % broadcast.sizes[0]);
    if (broadcast.strides[0] == 0) {
      NPU_DISPATCH(Fill)(from[offset], to, run);
    } else {
      std::memcpy(to, from + offset, run * sizeof(float));
    }
    begin += run, to += run, size -= run;
  }
}

// Runs one op on one tile, and returns whether it overflowed.
bool RunInstruction(Opcode opcode, const float* a, const float* b, float* to, int size) {
  if (opcode < Opcode::kRoundHalf) return NPU_DISPATCH(Elementwise)(opcode, a, b, to, size), false;
  const bool is_half = opcode == Opcode::kRoundHalf || opcode == Opcode::kClampHalf;
  const bool reports = opcode < Opcode::kClampHalf;
  const ElementType type = is_half ? ElementType::kFloat16 : ElementType::kBFloat16;
  return NPU_DISPATCH(Round)(type, !(reports && overflow_gives_inf), a, to, size) && reports;
}

class ChainOp : public tensorflow::OpKernel {
 public:
  explicit ChainOp(tensorflow::OpKernelConstruction* context) : OpKernel(context) {
    std::vector<int> numbers;
    std::vector<std::string> nodes;
    OP_REQUIRES_OK(context, context->GetAttr("instructions", &numbers));
    OP_REQUIRES_OK(context, context->GetAttr("nodes", &nodes));
    OP_REQUIRES_OK(context, context->GetAttr("results", &chain_.outputs));
    chain_.inputs = context->num_inputs();
    for (size_t i = 0; i < nodes.size(); ++i) {
      const Opcode opcode = Opcode(numbers[3 * i]);
      chain_.instructions.push_back({opcode, numbers[3 * i + 1], numbers[3 * i + 2], nodes[i]});
      if ((opcode == Opcode::kRoundHalf || opcode == Opcode::kRoundBFloat) && !flag_) {
        OP_REQUIRES_OK(context, FindFlag(context->resource_manager(), &flag_));
      }
    }
  }

  void Compute(tensorflow::OpKernelContext* context) override {
    std::shared_ptr<const Schedule> schedule;
    OP_REQUIRES_OK(context, FindSchedule(context, &schedule));
    absl::InlinedVector<float*, 32> memory(chain_.values());
    for (int i = 0; i < chain_.inputs; ++i)
      memory[i] = static_cast<float*>(context->input(i).data());

    std::vector<tensorflow::Tensor> temporaries;
    for (const Loop& loop : schedule->loops) {
      const tensorflow::TensorShape& shape = schedule->shapes[loop.results[0]];
      for (int value : loop.results) {
        if (!schedule->is_stored[value]) continue;
        const auto output = std::find(chain_.outputs.begin(), chain_.outputs.end(), value);
        tensorflow::Tensor* tensor = nullptr;
        if (output == chain_.outputs.end()) {
          tensor = &temporaries.emplace_back();
          OP_REQUIRES_OK(context, context->allocate_temp(tensorflow::DT_FLOAT, shape, tensor));
        } else {
          const int index = output - chain_.outputs.begin();
          OP_REQUIRES_OK(context, context->forward_input_or_allocate_output(
                                      schedule->reusable_inputs[value], index, shape, &tensor));
        }
        memory[value] = static_cast<float*>(tensor->data());
      }
      ForEachBlock(context, shape.num_elements(),
                   [&](int64_t begin, int64_t end) { Run(loop, memory.data(), begin, end); });
    }
  }

 private:
  absl::Status FindSchedule(tensorflow::OpKernelContext* context,
                            std::shared_ptr<const Schedule>* schedule) {
    tensorflow::mutex_lock lock(mutex_);
    bool fits = latest_ != nullptr;
    for (int i = 0; fits && i < chain_.inputs; ++i) {
      fits = context->input(i).shape() == latest_->shapes[i];
    }
    if (!fits) {
      auto made = std::make_shared<Schedule>();
      for (int i = 0; i < chain_.inputs; ++i) made->shapes.push_back(context->input(i).shape());
      TF_RETURN_IF_ERROR(made->Make(chain_));
      latest_ = made;
    }
    *schedule = latest_;
    return absl::OkStatus();
  }

  void Run(const Loop& loop, float* const* memory, int64_t begin, int64_t end) const {
    thread_local std::vector<Tile> scratch;
    if (scratch.size() < size_t(loop.tiles)) scratch.resize(loop.tiles);
    Tile* const tiles = scratch.data();
    bool overflowed = false;
    for (int64_t start = begin; start < end; start += kTile) {
      const int size = std::min<int64_t>(kTile, end - start);
      const auto address = [&](int value) {
        return loop.tile[value] < 0 ? memory[value] + start : tiles[loop.tile[value]].values;
      };
      for (const Broadcast& broadcast : loop.broadcasts) {
        const bool is_scalar = broadcast.sizes.size() == 1;
        if (is_scalar && start > begin) continue;
        BroadcastInto(broadcast, memory[broadcast.value], start, size, address(broadcast.value));
      }
      for (int value : loop.results) {
        const Instruction& op = chain_.producer(value);
        overflowed |= RunInstruction(op.opcode, address(op.a), address(op.b), address(value), size);
      }
    }
    if (overflowed) flag_->raised = true;
  }

  Chain chain_;
  tensorflow::core::RefCountPtr<OverflowFlag> flag_;
  tensorflow::mutex mutex_;
  std::shared_ptr<const Schedule> latest_;
};

// Only chain_pass.cc makes it. `instructions` has an opcode and two operands for each of `nodes`.
REGISTER_OP("_NpuChain")
    .Input("inputs: N * float")
    .Output("outputs: M * float")
    .Attr("N: int >= 1")
    .Attr("M: int >= 0")
    .Attr("instructions: list(int)")
    .Attr("nodes: list(string)")
    .Attr("results: list(int)")
    .SetShapeFn(tensorflow::shape_inference::UnknownShape);
REGISTER_KERNEL_BUILDER(Name("_NpuChain").Device(tensorflow::DEVICE_CPU), ChainOp);

}  // namespace
}  // namespace npu_bridge
