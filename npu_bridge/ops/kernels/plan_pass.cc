// Swaps kernels into the graph of one plan, once TensorFlow has pruned and optimized it.
//
// There every feed and fetch is a node, so a chain can hide the tensors that nothing else needs.

#include "chain_finder.h"
#include "cpu_variant.h"
#include "session_keys.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"

namespace npu_bridge {
namespace {

// The new node has the same inputs and outputs.
absl::Status Replace(tensorflow::Graph* graph, tensorflow::Node* old,
                     tensorflow::NodeDef definition) {
  TF_ASSIGN_OR_RETURN(tensorflow::Node * swapped, graph->AddNode(std::move(definition)));
  swapped->set_assigned_device_name(old->assigned_device_name());
  for (const tensorflow::Edge* edge : old->in_edges()) {
    graph->AddEdge(edge->src(), edge->src_output(), swapped, edge->dst_input());
  }
  for (const tensorflow::Edge* edge : old->out_edges()) {
    graph->AddEdge(swapped, edge->src_output(), edge->dst(), edge->dst_input());
  }
  graph->RemoveNode(old);
  return absl::OkStatus();
}

std::vector<tensorflow::Node*> OpsOf(const tensorflow::Graph& graph) {
  return {graph.op_nodes().begin(), graph.op_nodes().end()};
}

class PlanPass : public tensorflow::GraphOptimizationPass {
 public:
  absl::Status Run(const tensorflow::GraphOptimizationPassOptions& options) override {
    if (options.is_function_graph) return absl::OkStatus();
    tensorflow::Graph* graph = options.graph->get();
    for (tensorflow::Node* node : OpsOf(*graph)) {
      if (!AsksFor(options.session_options, kUniform)) break;
      if (node->type_string() != "RandomUniform" || node->output_type(0) != tensorflow::DT_FLOAT) {
        continue;
      }
      tensorflow::NodeDef definition = node->def();
      definition.set_op("_NpuRandomUniform");
      TF_RETURN_IF_ERROR(Replace(graph, node, std::move(definition)));
    }
    if (!AsksFor(options.session_options, kChains)) return absl::OkStatus();
    FixupSourceAndSinkEdges(graph);
    TF_RETURN_IF_ERROR(ChainFinder(graph).Rewrite());
    FixupSourceAndSinkEdges(graph);
    return absl::OkStatus();
  }
};

// The last phase, so that a script's own XLA clusters are made first.
REGISTER_OPTIMIZATION(tensorflow::OptimizationPassRegistry::POST_REWRITE_FOR_EXEC, 1000, PlanPass);

}  // namespace
}  // namespace npu_bridge
