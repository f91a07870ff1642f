// Works out, for the shapes of its inputs, the loops in which a chain of elementwise ops runs.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "chain.h"
#include "tensorflow/core/framework/tensor_shape.h"
#include "tensorflow/core/util/bcast.h"

namespace npu_bridge {

// Values are numbered: first the inputs, then the result of each instruction.
struct Instruction {
  Opcode opcode;
  int a, b;
  std::string node;
};

struct Chain {
  int inputs;
  std::vector<Instruction> instructions;
  std::vector<int> outputs;

  const Instruction& producer(int value) const { return instructions[value - inputs]; }
  int values() const { return inputs + instructions.size(); }
};

// A smaller value, repeated to the shape of a loop.
struct Broadcast {
  int value;
  // From the innermost axis outwards. A stride of 0 repeats.
  std::vector<int64_t> sizes, strides;
};

// All instructions whose results have one shape.
struct Loop {
  std::vector<int> results;
  std::vector<Broadcast> broadcasts;
  // For each value, the index of its scratch tile, or -1 if it is read or written in memory.
  std::vector<int> tile;
  int tiles = 0;
};

class Schedule {
 public:
  std::vector<tensorflow::TensorShape> shapes;  // of each value
  std::vector<Loop> loops;
  // Whether a value outlives its loop, and the inputs whose memory it may then reuse.
  std::vector<bool> is_stored;
  std::vector<std::vector<int>> reusable_inputs;

  // Makes the loops, once `shapes` holds those of the inputs. It fails as TensorFlow's kernels do.
  absl::Status Make(const Chain& chain) {
    for (const Instruction& instruction : chain.instructions) {
      const absl::Status status = AddShape(instruction);
      if (status.ok()) continue;
      const std::string node = absl::StrCat("\n\t [[{{node ", instruction.node, "}}]]");
      return absl::Status(status.code(), absl::StrCat(status.message(), node));
    }
    Group(chain);
    FindStored(chain);
    for (Loop& loop : loops) AssignTiles(chain, loop);
    return absl::OkStatus();
  }

 private:
  static constexpr size_t kMostBroadcastAxes = 5;
  std::vector<int> last_reader_;

  absl::Status AddShape(const Instruction& instruction) {
    const tensorflow::TensorShape a = shapes[instruction.a], b = shapes[instruction.b];
    const auto both = [&] { return absl::StrCat(a.DebugString(), " vs. ", b.DebugString()); };
    bool fits = a == b;
    shapes.push_back(a);
    if (instruction.opcode == Opcode::kBiasAdd) {
      fits = a.dims() >= 2 && b.dims() == 1 && a.dim_size(a.dims() - 1) == b.dim_size(0);
    } else if (instruction.opcode == Opcode::kTanhGrad) {
      fits = a.num_elements() == b.num_elements();
    } else if (instruction.opcode < Opcode::kBiasAdd && !fits) {
      using tensorflow::BCast;
      const BCast broadcast(BCast::FromShape(a), BCast::FromShape(b));
      if ((fits = broadcast.IsValid())) {
        TF_RETURN_IF_ERROR(
            tensorflow::TensorShape::BuildTensorShape(broadcast.output_shape(), &shapes.back()));
        if (broadcast.x_reshape().size() > kMostBroadcastAxes && shapes.back().num_elements()) {
          return absl::UnimplementedError(absl::StrCat("Broadcast is not supported: ", both()));
        }
      }
    }
    if (fits) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("Incompatible shapes: ", both()));
  }

  // An instruction joins the latest loop of its shape, unless it needs a result of a later one.
  void Group(const Chain& chain) {
    std::vector<int> loop_of(chain.values(), -1);
    for (int value = chain.inputs; value < chain.values(); ++value) {
      const int earliest =
          std::max({loop_of[chain.producer(value).a], loop_of[chain.producer(value).b], 0});
      int index = loops.size() - 1;
      while (index >= earliest && shapes[loops[index].results[0]] != shapes[value]) --index;
      if (index < earliest) index = loops.size(), loops.emplace_back();
      loops[loop_of[value] = index].results.push_back(value);
    }
    is_stored.assign(chain.values(), false);
    for (int value = chain.inputs; value < chain.values(); ++value) {
      for (int operand : {chain.producer(value).a, chain.producer(value).b}) {
        if (loop_of[operand] != loop_of[value]) is_stored[operand] = true;
      }
    }
  }

  void FindStored(const Chain& chain) {
    for (int value : chain.outputs) is_stored[value] = true;
    last_reader_.assign(chain.values(), -1);
    for (const Loop& loop : loops) {
      for (int value : loop.results) {
        last_reader_[chain.producer(value).a] = last_reader_[chain.producer(value).b] = value;
      }
    }
    reusable_inputs.resize(chain.values());
    std::vector<int> dead;
    for (const Loop& loop : loops) {
      for (int value : loop.results) {
        for (int input = 0; input < chain.inputs; ++input) {
          if (last_reader_[input] == value) dead.push_back(input);
        }
        for (auto input = dead.rbegin(); input != dead.rend() && is_stored[value]; ++input) {
          if (shapes[*input] == shapes[value]) reusable_inputs[value].push_back(*input);
        }
      }
    }
  }

  void AssignTiles(const Chain& chain, Loop& loop) const {
    const tensorflow::TensorShape& shape = shapes[loop.results[0]];
    loop.tile.assign(chain.values(), -1);
    std::vector<int> free;
    for (int value : loop.results) {
      const Instruction& instruction = chain.producer(value);
      for (int operand : {instruction.a, instruction.b}) {
        if (shapes[operand].num_elements() == shape.num_elements()) continue;
        if (loop.tile[operand] >= 0) continue;
        loop.tile[operand] = loop.tiles++;
        loop.broadcasts.push_back(BroadcastOf(operand, shape));
      }
      for (int operand : {instruction.a, instruction.b == instruction.a ? -1 : instruction.b}) {
        const bool is_dead = operand >= 0 && !is_stored[operand] && last_reader_[operand] == value;
        if (is_dead) free.push_back(loop.tile[operand]);
      }
      if (is_stored[value]) continue;
      if (free.empty()) free.push_back(loop.tiles++);
      loop.tile[value] = free.back();
      free.pop_back();
    }
  }

  Broadcast BroadcastOf(int value, const tensorflow::TensorShape& shape) const {
    Broadcast broadcast{value, {}, {}};
    const tensorflow::TensorShape& own = shapes[value];
    int64_t stride = 1;
    for (int back = 1; back <= shape.dims(); ++back) {
      const int64_t size = shape.dim_size(shape.dims() - back);
      if (size == 1) continue;
      const bool repeats = back > own.dims() || own.dim_size(own.dims() - back) == 1;
      if (!broadcast.sizes.empty() && repeats == (broadcast.strides.back() == 0)) {
        broadcast.sizes.back() *= size;
      } else {
        broadcast.sizes.push_back(size);
        broadcast.strides.push_back(repeats ? 0 : stride);
      }
      if (!repeats) stride *= size;
    }
    return broadcast;
  }
};

}  // namespace npu_bridge
