"""The private TensorFlow names that the layers above need. Importing this changes nothing."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.checkpoint.checkpoint import TrackableSaver as TrackableSaver
from tensorflow.python.distribute.one_device_strategy import OneDeviceExtended as OneDeviceExtended
from tensorflow.python.eager.context import eager_mode as eager_mode
from tensorflow.python.framework import kernels, op_def_registry
from tensorflow.python.framework.ops import SymbolicTensor as SymbolicTensor
from tensorflow.python.framework.ops import colocate_with as colocate_with
from tensorflow.python.grappler import tf_optimizer
from tensorflow.python.lib.io import file_io as file_io
from tensorflow.python.ops import script_ops
from tensorflow.python.ops.control_flow_ops import (
    get_enclosing_xla_context as get_enclosing_xla_context,
)
from tensorflow.python.ops.ref_variable import RefVariable as RefVariable
from tensorflow.python.ops.resource_variable_ops import ResourceVariable as ResourceVariable
from tensorflow.python.ops.resource_variable_ops import is_resource_variable as is_resource_variable

registered_op = op_def_registry.get


def kernel_labels(op: str) -> set[str]:
    return {kernel.label for kernel in kernels.get_registered_kernels_for_op(op).kernel}


def set_tag(op: tf.Operation, name: str, text: str) -> None:
    """Give `op` a string attribute. TensorFlow ignores those that start with an underscore."""
    op._set_attr(name, tf.AttrValue(s=text.encode()))


def tag_scope(name: str, text: str) -> AbstractContextManager[None]:
    """Tag every op that the default graph gains inside the context."""
    return tf.get_default_graph()._attr_scope({name: tf.AttrValue(s=text.encode())})


def uses_onednn(dtype: tf.DType = tf.float32) -> bool:
    """Whether oneDNN has kernels for `dtype` here. ``TF_ENABLE_ONEDNN_OPTS`` and the CPU decide."""
    from tensorflow.python.util import _pywrap_util_port

    features = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    has_kernels = {
        tf.float32: True,
        tf.float16: features.get("AVX512FP16"),
        tf.bfloat16: features.get("AVX512F"),
    }
    return bool(_pywrap_util_port.IsMklEnabled() and has_kernels.get(dtype))


def function_names(graph: tf.Graph) -> list[str]:
    return list(graph._functions)


def has_function(graph: tf.Graph, name: str) -> bool:
    return name in graph._functions


def function_of(graph: tf.Graph, name: str) -> Any:
    """Return a ``FunctionDef``, without caching it, since it may hold large constants."""
    with graph.as_default():  # In eager mode, reading it would register its name process-wide.
        return graph._functions[name].definition


def gradient_function_of(graph: tf.Graph, name: str) -> str | None:
    """The name of what ``Defun(grad_func=...)`` registered."""
    gradient = getattr(graph._functions[name], "grad_func_name", None)
    return tf.compat.as_str(gradient) if gradient else None


def inline_calls(graph_def: tf.GraphDef, kept: Sequence[str]) -> tf.GraphDef:
    """Put the bodies of functions in place of their calls. The nodes `kept` keep their names."""
    meta = tf.MetaGraphDef(graph_def=graph_def)
    meta.collection_def["train_op"].node_list.value.extend(kept)
    config = tf.ConfigProto()
    rewrites = config.graph_options.rewrite_options
    rewrites.min_graph_nodes = -1
    rewrites.function_optimization = rewrites.AGGRESSIVE
    rewrites.optimizers.extend(["function", "dependency"])
    return tf_optimizer.OptimizeGraph(config, meta)


def register_py_func(function: Callable[..., Any]) -> str:
    """The token by which a ``PyFunc`` node calls `function`, for as long as that lives."""
    return script_ops._py_funcs.insert(function)


def initialized_keras_variables() -> list[tf.Variable]:
    """Return the variables that Keras has initialized, in the order in which they were made."""
    from tf_keras.src import backend

    variables = backend._get_variables(backend.get_graph())
    made = {v.ref(): i for i, v in enumerate(tf.global_variables())}
    ready = [v for v in variables if getattr(v, "_keras_initialized", False)]
    return sorted(ready, key=lambda variable: (made.get(variable.ref(), -1), variable.name))


def keras_saving(module: str = "saving_utils") -> Any:
    """A module of the code by which Keras writes and reads its files."""
    return importlib.import_module(f"tf_keras.src.saving.legacy.{module}")


def keras_model_to_estimator(**arguments: Any) -> Any:
    from tensorflow_estimator.python.estimator import keras_lib

    return keras_lib.model_to_estimator(**arguments)


def keras_optimizer_settings(optimizer: Any) -> list[Any]:
    """Return the hyperparameters, such as the learning rate, sorted by name."""
    settings = getattr(optimizer, "_optimizer", optimizer)._hyper
    return [settings[name] for name in sorted(settings)]


def create_slots(optimizer: Any, variables: Sequence[tf.Variable]) -> None:
    """Create an optimizer's slots, and for a Keras optimizer the rest of its state too."""
    is_keras = hasattr(type(optimizer), "_create_all_weights")
    (optimizer._create_all_weights if is_keras else optimizer._create_slots)(variables)


def model_fn_and_warm_start(estimator: Any) -> tuple[Callable[..., Any], Any]:
    return estimator._model_fn, estimator._warm_start_settings


def set_session_config(run_config: Any, session_config: tf.ConfigProto) -> None:
    run_config._session_config = session_config


def last_step_of(hook: tf.train.StopAtStepHook, first_step: int) -> int:
    return int(first_step + hook._num_steps if hook._last_step is None else hook._last_step)


def steps_between_saves(hook: tf.train.CheckpointSaverHook) -> int | None:
    return hook._timer._every_steps


def variables_given_to(saver: tf.train.Saver) -> Any:
    return saver._var_list


def step_suffix(saver: tf.train.Saver, step: int) -> str:
    return f"-{step:08d}" if saver._pad_step_number else f"-{step}"


def keras_model_class() -> type:
    """Return the class that Keras's models have in graph mode."""
    return importlib.import_module("tf_keras.src.engine.training_v1").Model


def keep_from_autograph(*packages: str) -> None:
    """Have ``tf.function`` trace the code of `packages` as it is, like TensorFlow's own."""
    rules: Any = importlib.import_module("tensorflow.python.autograph.core.config")
    rules.CONVERSION_RULES += tuple(map(rules.DoNotConvert, packages))


def keras_loss_scale_class() -> type:
    """Return the class that ``LossScaleOptimizer`` gives for an optimizer of Keras 2.6."""
    module = importlib.import_module("tf_keras.src.mixed_precision.loss_scale_optimizer")
    return module.LossScaleOptimizer


def freezer() -> tuple[Any, str]:
    """The owner and the name of the function behind ``convert_variables_to_constants``."""
    module = importlib.import_module("tensorflow.python.framework.convert_to_constants")
    return module, "convert_variables_to_constants_from_session_graph"


def graph_of_supervisor(supervisor: tf.train.Supervisor) -> tf.Graph:
    return supervisor._graph


def function_as_graph(graph_def: tf.GraphDef, name: str) -> tuple[tf.GraphDef, str]:
    """The body of one of its functions, and the tensor that is its result."""
    from tensorflow.python.framework.function_def_to_graph import function_def_to_graph_def

    function = next(each for each in graph_def.library.function if each.signature.name == name)
    body, flat_names = function_def_to_graph_def(function)
    body.library.CopyFrom(graph_def.library)
    return body, flat_names[function.ret[function.signature.output_arg[0].name]]


def keys_restored_by(saver: tf.train.Saver, graph: tf.Graph) -> set[str]:
    """Return the checkpoint keys that `saver`'s ops read. An imported saver lists no variables."""
    scope = saver.saver_def.restore_op_name.rpartition("/")[0]
    readers = (op for op in graph.get_operations() if op.type == "RestoreV2")
    keys = (tf.get_static_value(op.inputs[1]) for op in readers if op.name.startswith(f"{scope}/"))
    return {key.decode() for some in keys if some is not None for key in some}


def unchanging(graph: tf.Graph) -> AbstractContextManager[None]:
    """Give a context in which no other thread is halfway through adding an op to `graph`."""
    return graph._session_run_lock()
