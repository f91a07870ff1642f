// Swaps kernels into the graph of one plan, once TensorFlow has pruned and optimized it.
//
// There every feed and fetch is a node, so a chain can hide the tensors that nothing else needs.

#include "chain_finder.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tensorflow/core/public/session_options.h"

namespace npu_bridge {
namespace {

// A session asks through its counts of devices, which may hold any name. See session.py.
bool AsksFor(const tensorflow::GraphOptimizationPassOptions& options, const char* name) {
  return options.session_options && options.session_options->config.device_count().contains(name);
}

bool HasOwnKernel(const tensorflow::Node& node) {
  const std::string& op = node.type_string();
  if (op == "RandomUniform") return node.output_type(0) == tensorflow::DT_FLOAT;
  if (op != "FusedBatchNormV3" && op != "FusedBatchNormGradV3") return false;
  const tensorflow::AttrSlice attrs = node.attrs();
  const auto* averaging = attrs.Find("exponential_avg_factor");
  return node.input_type(0) == tensorflow::DT_FLOAT && attrs.Find("is_training")->b() &&
         attrs.Find("data_format")->s() == "NHWC" && (!averaging || averaging->f() == 1);
}

// The new op has the same inputs, outputs and attributes.
absl::Status SwapOp(tensorflow::Graph* graph, tensorflow::Node* old) {
  tensorflow::NodeDef definition = old->def();
  definition.set_op("_Npu" + definition.op());
  TF_ASSIGN_OR_RETURN(tensorflow::Node * swapped, graph->AddNode(definition));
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

class PlanPass : public tensorflow::GraphOptimizationPass {
 public:
  absl::Status Run(const tensorflow::GraphOptimizationPassOptions& options) override {
    if (options.is_function_graph || !AsksFor(options, "npu_bridge_kernels")) return absl::OkStatus();
    tensorflow::Graph* graph = options.graph->get();
    const std::vector<tensorflow::Node*> nodes(graph->op_nodes().begin(), graph->op_nodes().end());
    for (tensorflow::Node* node : nodes) {
      if (HasOwnKernel(*node)) TF_RETURN_IF_ERROR(SwapOp(graph, node));
    }
    if (!AsksFor(options, "npu_bridge_chains")) return absl::OkStatus();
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
