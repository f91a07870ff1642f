// Swaps kernels into the graph of one plan, once TensorFlow has pruned and optimized it.
//
// There every feed and fetch is a node, so a chain can hide the tensors that nothing else needs.

#include "chain_finder.h"
#include "cpu_variant.h"
#include "session_keys.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"

namespace npu_bridge {
namespace {

const char* NormStandInFor(const tensorflow::Node& node) {
  static const auto& kStandIns = *new absl::flat_hash_map<std::string, const char*>{
      {"FusedBatchNormV3", "_NpuFusedBatchNormV3"},
      {"_MklNativeFusedBatchNormV3", "_NpuFusedBatchNormV3"},
      {"FusedBatchNormGradV3", "_NpuFusedBatchNormGradV3"},
      {"_MklNativeFusedBatchNormGradV3", "_NpuFusedBatchNormGradV3"}};
  const auto found = kStandIns.find(node.type_string());
  if (found == kStandIns.end()) return nullptr;

  const tensorflow::AttrSlice attrs = node.attrs();
  const auto* averaging = attrs.Find("exponential_avg_factor");
  const bool is_plain =
      node.input_type(0) == tensorflow::DT_FLOAT && attrs.Find("is_training")->b() &&
      attrs.Find("data_format")->s() == "NHWC" && (!averaging || averaging->f() == 1);
  return is_plain ? found->second : nullptr;
}

// The stand-in for each form that TensorFlow gives a product, with oneDNN or without.
const char* ProductStandInFor(const tensorflow::Node& node) {
  static const auto& kStandIns = *new absl::flat_hash_map<std::string, const char*>{
      {"MatMul", "_NpuMatMul"},
      {"_MklMatMul", "_NpuMatMul"},
      {"_FusedMatMul", "_NpuMatMul"},
      {"_MklNativeFusedMatMul", "_NpuMatMul"},
      {"BatchMatMulV2", "_NpuBatchMatMulV2"},
      {"_MklBatchMatMulV2", "_NpuBatchMatMulV2"},
      {"Conv2D", "_NpuConv2D"},
      {"_MklNativeConv2D", "_NpuConv2D"},
      {"_MklNativeConv2DWithBias", "_NpuConv2D"},
      {"_FusedConv2D", "_NpuConv2D"},
      {"_MklNativeFusedConv2D", "_NpuConv2D"},
      {"Conv2DBackpropFilter", "_NpuConv2DBackpropFilter"},
      {"_MklNativeConv2DBackpropFilter", "_NpuConv2DBackpropFilter"},
      {"Conv2DBackpropInput", "_NpuConv2DBackpropInput"},
      {"_MklNativeConv2DBackpropInput", "_NpuConv2DBackpropInput"}};
  const auto found = kStandIns.find(node.type_string());
  if (found == kStandIns.end() || ActiveCpuVariant() == CpuVariant::kPortable) return nullptr;

  using Names = std::vector<std::string>;
  Names fused;
  std::string layout = "NHWC", padding;
  TryGetNodeAttr(node.attrs(), "fused_ops", &fused);
  TryGetNodeAttr(node.attrs(), "data_format", &layout);
  TryGetNodeAttr(node.attrs(), "padding", &padding);
  const bool is_plain =
      node.output_type(0) == tensorflow::DT_FLOAT && layout == "NHWC" && padding != "EXPLICIT" &&
      node.num_inputs() <= 3 &&
      (fused.empty() || fused == Names{"BiasAdd"} || fused == Names{"BiasAdd", "Relu"});
  return is_plain ? found->second : nullptr;
}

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
    if (options.is_function_graph || !AsksFor(options.session_options, kKernels)) {
      return absl::OkStatus();
    }
    tensorflow::Graph* graph = options.graph->get();
    for (tensorflow::Node* node : OpsOf(*graph)) {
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

class StandInPass : public tensorflow::GraphOptimizationPass {
 public:
  absl::Status Run(const tensorflow::GraphOptimizationPassOptions& options) override {
    if (options.is_function_graph || !AsksFor(options.session_options, kKernels)) {
      return absl::OkStatus();
    }
    for (auto& [device, graph] : *options.partition_graphs) {
      for (tensorflow::Node* node : OpsOf(*graph)) {
        const char* stand_in = ProductStandInFor(*node);
        if (!stand_in) stand_in = NormStandInFor(*node);
        if (!stand_in) continue;
        tensorflow::NodeDef definition = node->def();
        definition.set_op(stand_in);
        definition.clear_attr();
        AddNodeAttr("T", node->input_types(), &definition);
        AddNodeAttr("U", node->output_types(), &definition);
        AddNodeAttr("original", node->def().SerializeAsString(), &definition);
        TF_RETURN_IF_ERROR(Replace(graph.get(), node, std::move(definition)));
      }
    }
    return absl::OkStatus();
  }
};

// After oneDNN's pass, which decides what the original kernel is.
REGISTER_OPTIMIZATION(tensorflow::OptimizationPassRegistry::POST_PARTITIONING, 1000, StandInPass);
// The last phase, so that a script's own XLA clusters are made first.
REGISTER_OPTIMIZATION(tensorflow::OptimizationPassRegistry::POST_REWRITE_FOR_EXEC, 1000, PlanPass);

}  // namespace
}  // namespace npu_bridge
