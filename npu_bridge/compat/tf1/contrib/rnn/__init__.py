"""``tf.contrib.rnn``."""

# ruff: noqa: F401, F403
from tensorflow.python.autograph.core import config as _autograph
from tensorflow.python.ops.rnn import _best_effort_input_batch_size as best_effort_input_batch_size
from tensorflow.python.ops.rnn import _transpose_batch_time

from npu_bridge.compat.tf1.contrib.rnn.block_lstm import *
from npu_bridge.compat.tf1.contrib.rnn.cells import *
from npu_bridge.compat.tf1.contrib.rnn.fused import *
from npu_bridge.compat.tf1.contrib.rnn.independent import *
from npu_bridge.compat.tf1.contrib.rnn.linear import Linear as _Linear
from npu_bridge.compat.tf1.contrib.rnn.linear import linear as _linear
from npu_bridge.compat.tf1.contrib.rnn.lstms import *
from npu_bridge.compat.tf1.contrib.rnn.stacks import *
from npu_bridge.compat.tf1.contrib.rnn.wrappers import *

__all__ = ()  # A star import binds only 1.15's names.

SUBMODULES = {"python.ops.*": __name__}

# Like 1.15's own layers, these run as written. Rewriting them would only slow graph building.
_autograph.CONVERSION_RULES += (_autograph.DoNotConvert("npu_bridge.compat.tf1.contrib"),)

transpose_batch_time = _transpose_batch_time
