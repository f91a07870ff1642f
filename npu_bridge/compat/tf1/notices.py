"""Silences the notices that TensorFlow 1's API is deprecated: using it is the whole point."""

from __future__ import annotations

import warnings

from tensorflow.python.util import deprecation, module_wrapper

from npu_bridge.compat.patches import When, patch


@patch(When.TENSORFLOW, "Deprecation notices", "Are silent")
def install() -> None:
    deprecation._PRINT_DEPRECATION_WARNINGS = False
    module_wrapper._PER_MODULE_WARNING_LIMIT = 0
    warnings.filterwarnings(
        "ignore", r"`(tf|layer|Model|model)\.[\w.()]+` (is deprecated|will be removed)", UserWarning
    )
    warnings.filterwarnings("ignore", "The `lr` argument is deprecated", UserWarning)
    warnings.filterwarnings("ignore", "You are saving your model as an HDF5 file", UserWarning)
