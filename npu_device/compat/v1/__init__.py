"""``npu_bridge``'s modules for a script of TensorFlow 2, such as ``npu_init`` and ``estimator``."""

from npu_bridge.base.lazy import submodules
from npu_bridge.eager.version_1 import SessionConfigBuilder, provide_modules

__all__ = ["SessionConfigBuilder"]
__getattr__ = submodules(__name__)

provide_modules()
