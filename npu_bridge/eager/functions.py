"""The scopes and small functions of ``npu_device``."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import tensorflow.compat.v2 as tf

from npu_bridge import log
from npu_bridge.base.messages import must_be
from npu_bridge.eager.options import RunContextOptions
from npu_bridge.ops.layers.activations import fast_gelu, is_keras_input
from npu_bridge.options.rules import is_integer
from npu_bridge.training import device


def gelu(x: Any) -> tf.Tensor:
    """Compute ``x sigmoid(1.702 x)`` in a graph or on a Keras input, and the exact GELU eagerly."""
    return tf.nn.gelu(x) if tf.executing_eagerly() and not is_keras_input(x) else fast_gelu(x)


def set_device_sat_mode(mode: int) -> None:
    """Make an overflow saturate (0) or give inf (1). A higher mode is logged and ignored."""
    if is_integer(mode) and mode > 1:
        log.warn(f"set_device_sat_mode({mode}) is ignored: use 0 (saturate) or 1 (inf and NaN).")
    else:
        device.set_device_sat_mode(mode)


def npu_compat_function(func: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Call `tf.function`, with XLA off."""
    kwargs.pop("jit_compile", None)
    kwargs.pop("experimental_compile", None)
    return tf.function(func, *args, **kwargs)


def npu_recompute_scope() -> AbstractContextManager[None]:
    """Mark ops for a card to compute again, to save memory. It has no effect on a CPU."""
    return nullcontext()


def npu_run_context(options: RunContextOptions | None = None) -> AbstractContextManager[None]:
    """Give a card options for the calls inside. They have no effect on a CPU."""
    if options is not None and not isinstance(options, RunContextOptions):
        raise ValueError(must_be("options", "None or from configs.run_context_options()", options))
    return nullcontext()
