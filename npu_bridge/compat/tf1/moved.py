"""Puts the modules and names of ``tensorflow.python`` back where 1.15 had them."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType

import tensorflow as tf

from npu_bridge.compat import imports
from npu_bridge.compat.patches import When, patch

_ESTIMATOR = "tensorflow_estimator.python.estimator"

# In these tables a name that starts with a dot is below tensorflow.python.

#: Maps a module of 1.15 to today's.
_MODULES = {
    "tensorflow_core": "tensorflow",
    "tensorflow.tools.graph_transforms": "npu_bridge.compat.tf1.graph_transforms",
    ".data.experimental.ops.threadpool": "npu_bridge.compat.tf1.threadpool",
    ".distribute.distribution_strategy_context": ".distribute.distribute_lib",
    ".eager.profiler": "npu_bridge.compat.tf1.eager_profiler",
    ".estimator": _ESTIMATOR,
    ".graph_util": ".framework.graph_util",
    ".tpu.tpu_config": f"{_ESTIMATOR}.tpu.tpu_config",
    ".tpu.tpu_context": f"{_ESTIMATOR}.tpu.tpu_context",
    ".tpu.tpu_estimator": f"{_ESTIMATOR}.tpu.tpu_estimator",
    ".training.distribution_strategy_context": ".distribute.distribute_lib",
    ".training.tracking": ".trackable",
    ".training.tracking.tracking": ".trackable.autotrackable",
    ".training.tracking.util": ".checkpoint.checkpoint",
    ".training.gen_training_ops": ".ops.gen_training_ops",
    ".training.training_ops": ".ops.gen_training_ops",
}

#: 1.15's module: {where its names are today: the names}. "old=new" is one that was renamed.
_MEMBERS = {
    ".data.ops.dataset_ops": {".data.ops.options": "Options"},
    ".data.util.nest": {".data.util.nest": "is_sequence=is_nested"},
    ".eager.backprop": {".eager.backprop": "_record_gradient=record_gradient"},
    ".framework.graph_util": {".framework.convert_to_constants": "convert_variables_to_constants"},
    ".framework.ops": {
        ".framework.indexed_slices": "IndexedSlices IndexedSlicesValue "
        "convert_to_tensor_or_indexed_slices convert_n_to_tensor_or_indexed_slices "
        "internal_convert_to_tensor_or_indexed_slices "
        "internal_convert_n_to_tensor_or_indexed_slices",
        ".framework.stack": "default_session",
        ".framework.tensor": "Tensor enable_tensor_equality disable_tensor_equality",
        ".framework.tensor_conversion": "convert_to_tensor_v2 convert_to_tensor_v2_with_dispatch",
        ".framework.tensor_conversion_registry": "register_tensor_conversion_function",
    },
    ".framework.tensor_util": {".ops.shape_util": "maybe_set_static_shape shape_tensor"},
    ".layers.layers": {
        ".layers.base": "InputSpec",
        ".layers.normalization": "BatchNormalization batch_normalization",
    },
    ".ops.array_ops": {
        ".ops.array_ops_stack": "stack unstack",
        ".ops.tensor_getitem_override": "_slice_helper",
    },
    ".ops.control_flow_ops": {
        ".ops.cond": "cond",
        ".ops.control_flow_assert": "Assert",
        ".ops.control_flow_case": "case",
        ".ops.control_flow_switch_case": "switch_case",
        ".ops.while_loop": "while_loop",
    },
    ".ops.gradients_util": {".eager.backprop_util": "IsTrainable _IsBackpropagatable=IsTrainable"},
    ".ops.math_ops": {".ops.special_math_ops": "bessel_i0e bessel_i1e"},
    ".ops.nn": {
        ".ops.rnn": "bidirectional_dynamic_rnn dynamic_rnn raw_rnn static_rnn "
        "static_state_saving_rnn"
    },
    ".ops.nn_grad": {".ops.nn_fused_batch_norm_grad": "_BatchNormGrad"},
    ".ops.random_ops": {".ops.random_crop_ops": "random_crop"},
    ".ops.standard_ops": {
        ".ops.array_ops_stack": "stack unstack",
        ".ops.random_crop_ops": "random_crop",
    },
    ".ops.variable_scope": {
        ".ops.ref_variable": "default_variable_creator",
        ".ops.resource_variables_toggle": "enable_resource_variables disable_resource_variables "
        "resource_variables_enabled",
        ".ops.variable_v1": "variable=VariableV1",
    },
    ".ops.variables": {
        ".ops.ref_variable": "RefVariable",
        ".ops.variable_v1": "VariableV1 is_variable_initialized",
    },
    ".pywrap_tensorflow": {
        ".training.py_checkpoint_reader": "CheckpointReader NewCheckpointReader"
    },
    ".summary": {".summary.writer.writer": "FileWriter"},
    ".summary.summary": {
        ".summary.writer.writer": "FileWriter",
        ".summary.writer.writer_cache": "FileWriterCache",
    },
    ".util.nest": {".util.nest": "is_sequence=is_nested"},
    ".util.tf_export": {f"{_ESTIMATOR}.estimator_export": "estimator_export"},
}


@patch(
    When.TENSORFLOW, "`tensorflow.python`", "Has its modules and names where 1.15 and 2.6 had them"
)
def install() -> None:
    for old, new in _MODULES.items():
        imports.alias(_full_name(old), _full_name(new))
    for old, sources in _MEMBERS.items():
        module = _load(old)
        for source, names in sources.items():
            for entry in names.split():
                name, _, new_name = entry.partition("=")
                setattr(module, name, getattr(_load(source), new_name or name))
    vars(_load(".framework.tensor_shape")).update(
        scalar=lambda: tf.TensorShape([]),
        vector=lambda length: tf.TensorShape([length]),
        matrix=lambda rows, cols: tf.TensorShape([rows, cols]),
    )
    # "from package import module" looks below the package's real name.
    for name in ("tracking", "util"):
        setattr(_load(".trackable"), name, _load(f".training.tracking.{name}"))
    # TensorFlow hides these packages now, which breaks "tf.python.ops" and its like.
    vars(tf).update(
        python=sys.modules["tensorflow.python"],
        core=sys.modules["tensorflow.core"],
        pywrap_tensorflow=_load(".pywrap_tensorflow"),
    )
    tf.config.experimental_list_devices = _device_names


def _device_names() -> list[str]:
    return [device.name for device in _load(".client.device_lib").list_local_devices()]


def _full_name(name: str) -> str:
    return f"tensorflow.python{name}" if name.startswith(".") else name


def _load(name: str) -> ModuleType:
    return importlib.import_module(_full_name(name))
