// Fuses chains of elementwise ops in a plan's graph, once TensorFlow has pruned and optimized it.
//
// There every feed and fetch is a node, so a chain can hide the tensors that nothing else needs.

#include "chain_finder.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tensorflow/core/public/session_options.h"

namespace npu_bridge {
namespace {

// A session asks for chains with this key in its `device_count`, which may hold any name.
constexpr char kAsksForChains[] = "npu_bridge_chains";

class ChainPass : public tensorflow::GraphOptimizationPass {
 public:
  absl::Status Run(const tensorflow::GraphOptimizationPassOptions& options) override {
    const tensorflow::SessionOptions* session = options.session_options;
    const bool is_asked = session && session->config.device_count().contains(kAsksForChains);
    if (options.is_function_graph || !is_asked) return absl::OkStatus();
    tensorflow::Graph* graph = options.graph->get();
    FixupSourceAndSinkEdges(graph);
    TF_RETURN_IF_ERROR(ChainFinder(graph).Rewrite());
    FixupSourceAndSinkEdges(graph);
    return absl::OkStatus();
  }
};

// The last phase, so that a script's own XLA clusters are made first.
REGISTER_OPTIMIZATION(tensorflow::OptimizationPassRegistry::POST_REWRITE_FOR_EXEC, 1000, ChainPass);

}  // namespace
}  // namespace npu_bridge
