"""Horovod's optimizer with Keras's order of arguments, and ``load_model``."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.launch.packages.horovod.tensorflow import optimizers
from npu_bridge.launch.packages.horovod.tensorflow.compression import Compression
from npu_bridge.launch.packages.horovod.tensorflow.reduction import Average, ReduceOp
from npu_bridge.optimizers.keras_averaging import loading_as_averaging


def DistributedOptimizer(
    optimizer: Any,
    name: str | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    sparse_as_dense: bool = False,
    gradient_predivide_factor: float = 1.0,
    op: ReduceOp = Average,
    **more: Any,
) -> Any:
    return optimizers.DistributedOptimizer(
        optimizer,
        name,
        compression=compression,
        sparse_as_dense=sparse_as_dense,
        gradient_predivide_factor=gradient_predivide_factor,
        op=op,
        **more,
    )


def load_model(
    filepath: str,
    custom_optimizers: Any = None,
    custom_objects: Any = None,
    compression: Any = Compression.none,
    legacy_opts: bool = False,
) -> Any:
    known = {kind.__name__: kind for kind in custom_optimizers or ()} | dict(custom_objects or {})
    with loading_as_averaging():
        model = tf.keras.models.load_model(filepath, known)
    if model.optimizer is not None:
        DistributedOptimizer(model.optimizer, compression=compression)
        model.train_function = None  # Loading may have built it, with the optimizer as it was.
    return model
