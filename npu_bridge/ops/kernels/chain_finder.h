// Finds the chains of elementwise ops in the graph of one plan, and replaces each with one node.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "chain.h"
#include "tensorflow/core/graph/algorithm.h"
#include "tensorflow/core/graph/graph.h"
#include "tensorflow/core/graph/node_builder.h"

namespace npu_bridge {

class ChainFinder {
 public:
  explicit ChainFinder(tensorflow::Graph* graph) : graph_(graph), info_(graph->num_node_ids()) {}

  absl::Status Rewrite() {
    std::vector<Node*> order;
    GetReversePostOrder(*graph_, &order, tensorflow::NodeComparatorName(),
                        [](const Edge& edge) { return !edge.src()->IsNextIteration(); });
    for (Node* node : order) Visit(node);
    std::map<int, std::vector<Node*>> chains;
    for (Node* node : order) {
      if (info_[node->id()].opcode) chains[Root(node->id())].push_back(node);
    }
    for (const auto& [root, nodes] : chains) TF_RETURN_IF_ERROR(Replace(nodes));
    return absl::OkStatus();
  }

 private:
  using Node = tensorflow::Node;
  using Edge = tensorflow::Edge;
  // Longer chains would keep many tensors alive at once.
  static constexpr int kMostOps = 48;

  // Two nodes join only if both their depths and their conditions are equal. Every other edge leads
  // to a greater depth, so no path leaves a chain and comes back.
  struct NodeInfo {
    std::optional<Opcode> opcode;
    int depth = 0;
    // What decides whether and when it runs: branches, loops, and ops that may wait.
    std::set<std::pair<int, int>> conditions;
    int parent = -1, size = 1;
  };

  static std::optional<Opcode> OpcodeOf(const Node& node) {
    static const std::map<std::string, Opcode> kListed = {
        {"Add", Opcode::kAdd}, {"AddV2", Opcode::kAdd}, {"AddN", Opcode::kAddN},
        {"BiasAdd", Opcode::kBiasAdd}, {"Mul", Opcode::kMul}, {"Neg", Opcode::kNeg},
        {"RealDiv", Opcode::kDiv}, {"Relu", Opcode::kRelu}, {"ReluGrad", Opcode::kReluGrad},
        {"Sqrt", Opcode::kSqrt}, {"Square", Opcode::kSquare},
        {"SquaredDifference", Opcode::kSquaredDifference},
        {"Sub", Opcode::kSub}, {"TanhGrad", Opcode::kTanhGrad},
        {"NpuRound", Opcode::kRoundHalf}, {"NpuClamp", Opcode::kClampHalf}};
    const auto listed = kListed.find(node.type_string());
    if (listed == kListed.end() || node.num_inputs() > 2) return {};
    if (listed->second == Opcode::kAddN && node.num_inputs() != 2) return {};
    if (const auto* format = node.attrs().Find("data_format"); format && format->s() != "NHWC") {
      return {};
    }
    for (const Edge* edge : node.in_edges()) {  // A reference is read when its op runs.
      if (edge->IsControlEdge()) continue;
      if (edge->src()->output_type(edge->src_output()) != tensorflow::DT_FLOAT) return {};
    }
    const auto* type = node.attrs().Find("type");
    return Opcode(int(listed->second) + (type && type->type() == tensorflow::DT_BFLOAT16));
  }

  static bool MayWait(const Node& node) {
    static const std::set<std::string> kNeverWait = {
        "IteratorGetNext", "IteratorV2", "NpuRound", "OneShotIterator", "RandomStandardNormal",
        "RandomUniform", "ReadVariableOp", "VarHandleOp", "VariableV2", "_Arg"};
    return node.op_def().is_stateful() && !kNeverWait.count(node.type_string());
  }

  void Visit(Node* node) {
    NodeInfo& own = info_[node->id()];
    own.opcode = OpcodeOf(*node);
    if (node->IsMerge() || node->IsEnter() || node->IsExit() || MayWait(*node)) {
      own.conditions = {{node->id(), -1}};  // That implies the conditions of its inputs.
    } else {
      for (const Edge* edge : node->in_edges()) {
        const auto& inherited = info_[edge->src()->id()].conditions;
        own.conditions.insert(inherited.begin(), inherited.end());
        if (edge->src()->IsSwitch()) own.conditions.insert({edge->src()->id(), edge->src_output()});
      }
    }
    const auto may_join = [&](const Edge* edge) {
      const NodeInfo& source = info_[edge->src()->id()];
      return own.opcode && source.opcode && !edge->IsControlEdge() &&
             source.conditions == own.conditions;
    };
    for (const Edge* edge : node->in_edges()) {
      own.depth = std::max(own.depth, info_[edge->src()->id()].depth + !may_join(edge));
    }
    std::set<int> roots;
    for (const Edge* edge : node->in_edges()) {
      const int source = edge->src()->id();
      if (may_join(edge) && info_[source].depth == own.depth) roots.insert(Root(source));
    }
    int size = 1;
    for (int root : roots) size += info_[root].size;
    if (size > kMostOps) {
      ++own.depth;
      return;
    }
    own.size = size;
    for (int root : roots) info_[root].parent = node->id();
  }

  int Root(int id) const {
    while (info_[id].parent >= 0) id = info_[id].parent;
    return id;
  }

  absl::Status Replace(const std::vector<Node*>& nodes) {
    const std::set<const Node*> members(nodes.begin(), nodes.end());
    std::map<std::pair<const Node*, int>, int> values;
    std::vector<tensorflow::NodeBuilder::NodeOut> inputs;
    std::vector<Node*> waits;
    for (Node* node : nodes) {
      for (const Edge* edge : node->in_edges()) {
        if (edge->IsControlEdge()) {
          waits.push_back(edge->src());
        } else if (!members.count(edge->src()) &&
                   values.emplace(std::pair(edge->src(), edge->src_output()), inputs.size())
                       .second) {
          inputs.emplace_back(edge->src(), edge->src_output());
        }
      }
    }

    std::vector<int> instructions, results;
    std::vector<std::string> names;
    std::vector<std::tuple<int, Node*, int>> uses;
    for (Node* node : nodes) {
      instructions.push_back(int(*info_[node->id()].opcode));
      for (int position : {0, node->num_inputs() - 1}) {
        const Edge* edge = nullptr;
        TF_RETURN_IF_ERROR(node->input_edge(position, &edge));
        instructions.push_back(values.at({edge->src(), edge->src_output()}));
      }
      const int value = values[{node, 0}] = inputs.size() + names.size();
      names.push_back(node->name());
      for (const Edge* edge : node->out_edges()) {
        if (edge->IsControlEdge()) {
          uses.emplace_back(tensorflow::Graph::kControlSlot, edge->dst(), edge->dst_input());
        } else if (!members.count(edge->dst())) {
          if (results.empty() || results.back() != value) results.push_back(value);
          uses.emplace_back(results.size() - 1, edge->dst(), edge->dst_input());
        }
      }
    }

    Node* chain = nullptr;
    TF_RETURN_IF_ERROR(tensorflow::NodeBuilder(names.back(), "_NpuChain")
                           .Input(inputs)
                           .Attr("M", int(results.size()))
                           .Attr("instructions", instructions)
                           .Attr("nodes", names)
                           .Attr("results", results)
                           .AssignedDevice(nodes.back()->assigned_device_name())
                           .Finalize(graph_, &chain));
    for (Node* node : nodes) graph_->RemoveNode(node);
    for (Node* wait : waits) graph_->AddControlEdge(wait, chain);
    for (const auto& [output, user, position] : uses) {
      if (output == tensorflow::Graph::kControlSlot) {
        graph_->AddControlEdge(chain, user);
      } else {
        graph_->AddEdge(chain, output, user, position);
      }
    }
    return absl::OkStatus();
  }

  tensorflow::Graph* graph_;
  std::vector<NodeInfo> info_;
};

}  // namespace npu_bridge
