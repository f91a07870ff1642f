"""The public names of ``tf.keras`` 1.15 and Keras 2.2 that tf-keras has dropped."""

from __future__ import annotations

import abc
from types import ModuleType
from typing import Any

import numpy as np
import tensorflow as tf
from tf_keras.api._v1 import keras
from tf_keras.api._v2 import keras as keras_v2
from tf_keras.src.engine import functional
from tf_keras.src.mixed_precision import loss_scale_optimizer, policy
from tf_keras.src.optimizers import optimizer_v1

from npu_bridge.base.messages import show
from npu_bridge.compat import imports
from npu_bridge.compat.patches import When, patch

_DATA_FORMATS = {"tf": "channels_last", "th": "channels_first"}


class Optimizer(optimizer_v1.Optimizer, metaclass=abc.ABCMeta):
    """The base of optimizers that write ``get_updates``. The built-in ones count as instances."""


Optimizer.register(keras.optimizers.Optimizer)


def image_dim_ordering() -> str:
    return "th" if keras.backend.image_data_format() == _DATA_FORMATS["th"] else "tf"


def set_image_dim_ordering(dim_ordering: str) -> None:
    if dim_ordering not in _DATA_FORMATS:
        raise ValueError(f"dim_ordering must be 'tf' or 'th'. Received: {show(dim_ordering)}")
    keras.backend.set_image_data_format(_DATA_FORMATS[dim_ordering])


def convert_all_kernels_in_model(model: Any) -> None:
    """Mirror every convolution's kernel, which turns Theano's weights into TensorFlow's."""
    layers = keras.layers
    for layer in model.layers:
        if type(layer) in (layers.Conv1D, layers.Conv2D, layers.Conv3D, layers.Conv2DTranspose):
            kernel = keras.backend.get_value(layer.kernel)
            keras.backend.set_value(layer.kernel, np.flip(kernel, tuple(range(kernel.ndim - 2))))


def multi_gpu_model(
    model: Any, gpus: int | list[int], cpu_merge: bool = True, cpu_relocation: bool = False
) -> Any:
    """A model that runs `model` on one part of the batch per GPU. Here all parts use the CPU."""
    count = gpus if isinstance(gpus, int) else len(gpus)
    if count < 2:
        raise ValueError(f"gpus must be 2 or more, or list as many ids. Received: {show(gpus)}")

    def part(batch: Any, index: int) -> Any:
        size = tf.shape(batch)[0] // count
        return batch[index * size : (index + 1) * size if index < count - 1 else None]

    replicas = []
    for index in range(count):
        parts = [keras.layers.Lambda(part, arguments={"index": index})(x) for x in model.inputs]
        replicas.append(tf.nest.flatten(model(parts)))
    outputs = [
        keras.layers.concatenate(list(pieces), axis=0, name=name)
        for name, *pieces in zip(model.output_names, *replicas, strict=True)
    ]
    return keras.Model(model.inputs, outputs)


def set_policy(new_policy: Any) -> None:
    if new_policy is not None:
        keras.layers.enable_v2_dtype_behavior()  # Layers follow a policy only with this.
    policy.set_global_policy(new_policy)


class LossScaleOptimizer(loss_scale_optimizer.LossScaleOptimizer):
    """1.15's Keras loss scaling, by a number, ``"dynamic"`` or a ``LossScale`` object."""

    def __init__(self, opt: Any, loss_scale: Any) -> None:
        scales = tf.compat.v1.train.experimental
        if isinstance(loss_scale, scales.DynamicLossScale):
            if loss_scale.multiplier != 2:
                raise ValueError(
                    f"loss_scale's multiplier must be 2. Received: {loss_scale.multiplier}"
                )
            super().__init__(opt, True, loss_scale.initial_loss_scale, loss_scale.increment_period)
        elif isinstance(loss_scale, scales.FixedLossScale):
            super().__init__(opt, False, loss_scale.get_config()["loss_scale_value"])
        elif loss_scale == "dynamic":
            super().__init__(opt)
        else:
            super().__init__(opt, False, loss_scale)


@patch(When.TENSORFLOW_1, "Keras's modules", "Have the names of 1.15 and Keras 2.2")
def install() -> None:
    functional.Network = functional.Functional
    vars(keras.utils).update(
        convert_all_kernels_in_model=convert_all_kernels_in_model, multi_gpu_model=multi_gpu_model
    )
    experimental = imports.provide(
        f"{keras.mixed_precision.__name__}.experimental",
        LossScaleOptimizer=LossScaleOptimizer,
        Policy=policy.Policy,
        global_policy=policy.global_policy,
        set_policy=set_policy,
    )
    keras_v2.mixed_precision.experimental = experimental


def add_to_standalone(root: ModuleType) -> None:
    """Add what Keras 2.2 had and ``tf.keras`` did not."""
    for backend in (root.backend, root.backend.common, root.backend.tensorflow_backend):
        vars(backend).update(
            image_dim_ordering=image_dim_ordering,
            set_image_dim_ordering=set_image_dim_ordering,
            tf=tf,
        )
    for layers in (root.layers, root.layers.convolutional):
        for name in ("Deconv", "Deconvolution"):
            vars(layers)[f"{name}2D"] = keras.layers.Conv2DTranspose
            vars(layers)[f"{name}3D"] = keras.layers.Conv3DTranspose
    for name in ("SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "Nadam"):
        vars(root.optimizers)[name.lower()] = getattr(keras.optimizers, name)
    root.optimizers.Optimizer = Optimizer
