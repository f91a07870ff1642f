"""The vendor's ``tbe`` import paths. Importing them turns TensorFlow 1 behaviour on."""

import npu_bridge.estimator  # noqa: F401
