"""The import name of the vendor's adapter for TensorFlow 2. Its code is in ``npu_bridge.eager``.

Importing it never turns TensorFlow 1 on.
"""

from npu_bridge.base.lazy import submodules
from npu_bridge.eager.functions import npu_recompute_scope, npu_run_context
from npu_bridge.training.scopes import keep_dtype_scope
from npu_device.npu_device import (
    gen_npu_ops,
    global_options,
    is_inf_nan_enabled,
    npu_compat_function,
    open,
    set_device_sat_mode,
    set_npu_loop_size,
)

__all__ = [
    "gen_npu_ops",
    "global_options",
    "is_inf_nan_enabled",
    "keep_dtype_scope",
    "npu_compat_function",
    "npu_recompute_scope",
    "npu_run_context",
    "open",
    "set_device_sat_mode",
    "set_npu_loop_size",
]
# Some load Keras 2 or open the device, which a script that does not name them must be spared.
__getattr__ = submodules(__name__)
