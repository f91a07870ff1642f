// Works out, for the shapes of its inputs, the loops in which a chain of elementwise ops runs.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "chain.h"
#include "tensorflow/core/framework/tensor_shape.h"
#include "tensorflow/core/util/bcast.h"

namespace npu_bridge {

// Values are numbered: first the inputs, then the result of each link.
struct Link {
  Opcode opcode;
  int a, b;
  std::string node;
};

struct Chain {
  int inputs;
  std::vector<Link> links;
  std::vector<int> outputs;

  const Link& link(int value) const { return links[value - inputs]; }
  int values() const { return inputs + links.size(); }
};

// A smaller value, repeated to the shape of a loop.
struct Spread {
  int value;
  // From the innermost axis outwards. A stride of 0 repeats.
  std::vector<int64_t> sizes, strides;
};

// All links whose results have one shape.
struct Loop {
  std::vector<int> results;
  std::vector<Spread> spreads;
  // For each value, its place among the tiles of scratch, or -1 if it is read or written in memory.
  std::vector<int> tile;
  int tiles = 0;
};

class Schedule {
 public:
  std::vector<tensorflow::TensorShape> shapes;  // of each value
  std::vector<Loop> loops;
  // Whether a value outlives its loop, and the inputs whose memory it may then take over.
  std::vector<bool> is_stored;
  std::vector<std::vector<int>> donors;

  // `shapes` holds those of the inputs. The errors are of the kinds that TensorFlow's kernels give.
  absl::Status Make(const Chain& chain) {
    for (const Link& link : chain.links) {
      const absl::Status status = AddShape(link);
      if (status.ok()) continue;
      return absl::Status(status.code(),
                          absl::StrCat(status.message(), "\n\t [[{{node ", link.node, "}}]]"));
    }
    Group(chain);
    FindStored(chain);
    for (Loop& loop : loops) AssignTiles(chain, loop);
    return absl::OkStatus();
  }

 private:
  static constexpr size_t kMostBroadcastAxes = 5;
  std::vector<int> last_reader_;

  absl::Status AddShape(const Link& link) {
    const tensorflow::TensorShape a = shapes[link.a], b = shapes[link.b];
    const auto both = [&] { return absl::StrCat(a.DebugString(), " vs. ", b.DebugString()); };
    bool fits = a == b;
    shapes.push_back(a);
    if (link.opcode == Opcode::kBiasAdd) {
      fits = a.dims() >= 2 && b.dims() == 1 && a.dim_size(a.dims() - 1) == b.dim_size(0);
    } else if (link.opcode == Opcode::kTanhGrad) {
      fits = a.num_elements() == b.num_elements();
    } else if (link.opcode < Opcode::kBiasAdd && !fits) {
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

  // A link joins the latest loop of its shape, unless it needs a result of a later one.
  void Group(const Chain& chain) {
    std::vector<int> loop_of(chain.values(), -1);
    for (int value = chain.inputs; value < chain.values(); ++value) {
      const int earliest =
          std::max({loop_of[chain.link(value).a], loop_of[chain.link(value).b], 0});
      int place = loops.size() - 1;
      while (place >= earliest && shapes[loops[place].results[0]] != shapes[value]) --place;
      if (place < earliest) place = loops.size(), loops.emplace_back();
      loops[loop_of[value] = place].results.push_back(value);
    }
    is_stored.assign(chain.values(), false);
    for (int value = chain.inputs; value < chain.values(); ++value) {
      for (int operand : {chain.link(value).a, chain.link(value).b}) {
        if (loop_of[operand] != loop_of[value]) is_stored[operand] = true;
      }
    }
  }

  void FindStored(const Chain& chain) {
    for (int value : chain.outputs) is_stored[value] = true;
    last_reader_.assign(chain.values(), -1);
    for (const Loop& loop : loops) {
      for (int value : loop.results) {
        last_reader_[chain.link(value).a] = last_reader_[chain.link(value).b] = value;
      }
    }
    donors.resize(chain.values());
    std::vector<int> spent;
    for (const Loop& loop : loops) {
      for (int value : loop.results) {
        for (int input = 0; input < chain.inputs; ++input) {
          if (last_reader_[input] == value) spent.push_back(input);
        }
        for (auto input = spent.rbegin(); input != spent.rend() && is_stored[value]; ++input) {
          if (shapes[*input] == shapes[value]) donors[value].push_back(*input);
        }
      }
    }
  }

  void AssignTiles(const Chain& chain, Loop& loop) const {
    const tensorflow::TensorShape& shape = shapes[loop.results[0]];
    loop.tile.assign(chain.values(), -1);
    std::vector<int> free;
    for (int value : loop.results) {
      const Link& link = chain.link(value);
      for (int operand : {link.a, link.b}) {
        if (shapes[operand].num_elements() == shape.num_elements()) continue;
        if (loop.tile[operand] >= 0) continue;
        loop.tile[operand] = loop.tiles++;
        loop.spreads.push_back(SpreadOf(operand, shape));
      }
      for (int operand : {link.a, link.b == link.a ? -1 : link.b}) {
        const bool is_spent = operand >= 0 && !is_stored[operand] && last_reader_[operand] == value;
        if (is_spent) free.push_back(loop.tile[operand]);
      }
      if (is_stored[value]) continue;
      if (free.empty()) free.push_back(loop.tiles++);
      loop.tile[value] = free.back();
      free.pop_back();
    }
  }

  Spread SpreadOf(int value, const tensorflow::TensorShape& shape) const {
    Spread spread{value, {}, {}};
    const tensorflow::TensorShape& own = shapes[value];
    int64_t stride = 1;
    for (int back = 1; back <= shape.dims(); ++back) {
      const int64_t size = shape.dim_size(shape.dims() - back);
      if (size == 1) continue;
      const bool repeats = back > own.dims() || own.dim_size(own.dims() - back) == 1;
      if (!spread.sizes.empty() && repeats == (spread.strides.back() == 0)) {
        spread.sizes.back() *= size;
      } else {
        spread.sizes.push_back(size);
        spread.strides.push_back(repeats ? 0 : stride);
      }
      if (!repeats) stride *= size;
    }
    return spread;
  }
};

}  // namespace npu_bridge
