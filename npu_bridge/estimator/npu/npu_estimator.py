"""The vendor's path to `NPUEstimator`."""

from npu_bridge.training import star_names
from npu_bridge.training.estimator import NPUEstimator
from npu_bridge.training.hooks.checkpoint import NPUCheckpointSaverHook
from npu_bridge.training.host_call import NPUEstimatorSpec
from npu_bridge.training.run_config import NPURunConfig

__all__ = ["NPUCheckpointSaverHook", "NPUEstimator", "NPUEstimatorSpec", "NPURunConfig"]
__getattr__ = star_names.extend(
    __name__,
    "os sys collections json random string six tf logging ops constant_op control_flow_ops "
    "array_ops estimator_lib model_fn_lib function_utils tf_inspect util_lib util npu_ops "
    "NPUBroadcastGlobalVariablesHook SetIterationsVarHook",
)
