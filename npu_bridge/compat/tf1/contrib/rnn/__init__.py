"""``tf.contrib.rnn``."""

# ruff: noqa: F401
import inspect as _inspect

import tensorflow.compat.v1 as tf
from tensorflow.python.autograph.core import config as _autograph
from tensorflow.python.ops.rnn import _best_effort_input_batch_size as best_effort_input_batch_size
from tensorflow.python.ops.rnn import _transpose_batch_time
from tf_keras.src.layers.rnn.legacy_cells import LayerRNNCell

from npu_bridge.compat.tf1.contrib.rnn.block_lstm import LSTMBlockCell, LSTMBlockFusedCell
from npu_bridge.compat.tf1.contrib.rnn.cells import (
    GRUBlockCell,
    GRUBlockCellV2,
    IntersectionRNNCell,
    NASCell,
    SRUCell,
    UGRNNCell,
)
from npu_bridge.compat.tf1.contrib.rnn.fused import (
    FusedRNNCell,
    FusedRNNCellAdaptor,
    TimeReversedFusedRNN,
)
from npu_bridge.compat.tf1.contrib.rnn.independent import IndRNNCell, IndyGRUCell, IndyLSTMCell
from npu_bridge.compat.tf1.contrib.rnn.linear import Linear as _Linear
from npu_bridge.compat.tf1.contrib.rnn.linear import linear as _linear
from npu_bridge.compat.tf1.contrib.rnn.lstms import (
    Conv1DLSTMCell,
    Conv2DLSTMCell,
    Conv3DLSTMCell,
    ConvLSTMCell,
    CoupledInputForgetGateLSTMCell,
    GLSTMCell,
    LayerNormBasicLSTMCell,
    LayerNormLSTMCell,
    PhasedLSTMCell,
)
from npu_bridge.compat.tf1.contrib.rnn.stacks import (
    stack_bidirectional_dynamic_rnn,
    stack_bidirectional_rnn,
)
from npu_bridge.compat.tf1.contrib.rnn.wrappers import (
    AttentionCellWrapper,
    CompiledWrapper,
    EmbeddingWrapper,
    HighwayWrapper,
    InputProjectionWrapper,
    OutputProjectionWrapper,
)

# Like 1.15's own layers, these run as written. Rewriting them would only slow graph building.
_autograph.CONVERSION_RULES += (_autograph.DoNotConvert("npu_bridge.compat.tf1.contrib"),)

SUBMODULES = {
    f"python.ops.{name}": __name__
    for name in ("core_rnn_cell", "fused_rnn_cell", "gru_ops", "lstm_ops", "rnn", "rnn_cell")
}

BasicLSTMCell = tf.nn.rnn_cell.BasicLSTMCell
BasicRNNCell = tf.nn.rnn_cell.BasicRNNCell
DeviceWrapper = tf.nn.rnn_cell.DeviceWrapper
DropoutWrapper = tf.nn.rnn_cell.DropoutWrapper
GRUCell = tf.nn.rnn_cell.GRUCell
LSTMCell = tf.nn.rnn_cell.LSTMCell
LSTMStateTuple = tf.nn.rnn_cell.LSTMStateTuple
MultiRNNCell = tf.nn.rnn_cell.MultiRNNCell
RNNCell = tf.nn.rnn_cell.RNNCell
ResidualWrapper = tf.nn.rnn_cell.ResidualWrapper
static_bidirectional_rnn = tf.nn.static_bidirectional_rnn
static_rnn = tf.nn.static_rnn
static_state_saving_rnn = tf.nn.static_state_saving_rnn
transpose_batch_time = _transpose_batch_time

# A star import must not hand a script this package's files, such as ``linear``.
__all__ = [name for name, member in vars().items() if not _inspect.ismodule(member)]
