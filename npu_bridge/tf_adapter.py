"""The part of the vendor's native binding that scripts name."""

import npu_bridge.estimator  # noqa: F401

DT_FLOAT = 0  # The device's code for float32. TensorFlow's is 1.
