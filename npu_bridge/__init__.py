"""An emulated Ascend NPU for TensorFlow.

Importing this package changes nothing in the process. ``npu_bridge.npu_init`` and
``npu_bridge.estimator`` turn TensorFlow 1 behaviour on.
"""

__version__ = "0.1.0"
