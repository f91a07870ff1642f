"""``tf.contrib.eager``, usually imported as ``tfe``."""

# ruff: noqa: F401
import tensorflow.compat.v1 as tf
from tensorflow.python.data.ops.iterator_ops import OwnedIterator as Iterator
from tensorflow.python.eager.backprop import gradients_function
from tensorflow.python.eager.backprop import implicit_grad as implicit_gradients
from tensorflow.python.eager.backprop import implicit_val_and_grad as implicit_value_and_gradients
from tensorflow.python.eager.backprop import val_and_grad_function as value_and_gradients_function
from tensorflow.python.eager.context import num_gpus
from tensorflow.python.ops.resource_variable_ops import ResourceVariable as Variable
from tensorflow.python.ops.variable_scope import EagerVariableStore

SUBMODULES = {"python.tfe": __name__}

Checkpoint = tf.train.Checkpoint
GradientTape = tf.GradientTape
TensorSpec = tf.TensorSpec
custom_gradient = tf.custom_gradient
enable_eager_execution = tf.enable_eager_execution
executing_eagerly = in_eager_mode = tf.executing_eagerly
function = tf.function
make_template = tf.make_template
py_func = tf.py_function
