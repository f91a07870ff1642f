"""The names that a star import of the vendor's modules binds by accident.

Those modules have no ``__all__``, so scripts receive, and use, whatever they had imported.
"""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable
from typing import Any

_NPU = "npu_bridge.estimator.npu"
# As TensorFlow 1.15 named them. compat/tf1 makes these paths importable.
_PATHS = {
    "Enum": "enum:Enum",
    "NPUBroadcastGlobalVariablesHook": f"{_NPU}.npu_hook:NPUBroadcastGlobalVariablesHook",
    "ParameterServerStrategy": "tensorflow:distribute.experimental.ParameterServerStrategy",
    "Queue": "queue",
    "RewriterConfig": "tensorflow.core.protobuf.rewriter_config_pb2:RewriterConfig",
    "SetIterationsVarHook": f"{_NPU}.npu_hook:SetIterationsVarHook",
    "array_ops": "tensorflow.python.ops.array_ops",
    "backend": "tensorflow.python.keras.backend",
    "basic_session_run_hooks": "tensorflow.python.training.basic_session_run_hooks",
    "config_pb2": "tensorflow.core.protobuf.config_pb2",
    "constant_op": "tensorflow.python.framework.constant_op",
    "contrib_summary": "tensorflow.python.ops.summary_ops_v2",
    "control_flow_ops": "tensorflow.python.ops.control_flow_ops",
    "estimator_lib": "tensorflow_estimator.python.estimator.estimator",
    "function_utils": "tensorflow.python.util.function_utils",
    "hccl_ops": "npu_bridge.hccl.hccl_ops",
    "logging": "tensorflow.python.platform.tf_logging",
    "model_fn_lib": "tensorflow_estimator.python.estimator.model_fn",
    "npu_ops": "npu_bridge.estimator.npu_ops",
    "ops": "tensorflow.python.framework.ops",
    "run_config_lib": "tensorflow_estimator.python.estimator.run_config",
    "server_lib": "tensorflow.python.training.server_lib",
    "session": "tensorflow.python.client.session",
    "session_run_hook": "tensorflow.python.training.session_run_hook",
    "signature": "inspect:signature",
    "tf": "tensorflow",
    "tf_inspect": "tensorflow.python.util.tf_inspect",
    "util": f"{_NPU}.util",
    "util_lib": f"{_NPU}.util",
}


def extend(module_name: str, names: str) -> Callable[[str], Any]:
    """Add `names` to a module's ``__all__``, and give the ``__getattr__`` that finds them."""
    extras = names.split()
    sys.modules[module_name].__all__.extend(extras)

    def find(name: str) -> Any:
        if name not in extras:
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        return pkgutil.resolve_name(_PATHS.get(name, name))

    return find
