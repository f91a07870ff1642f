"""The backends, and the variable that forces one."""

from __future__ import annotations

import os

import tensorflow.compat.v1 as tf

from npu_bridge.engine.signature import Signature
from npu_bridge.options.messages import must_be

#: TensorFlow's executor, with independent ops on several threads.
THREADS = "threads"
#: The same with one op at a time, on the caller's thread. Large ops still use every core.
CALLER = "caller"
#: The executor, with this package's matrix multiply and pooling gradient.
KERNELS = "kernels"
#: The arithmetic as one compiled function.
XLA = "xla"

_VARIABLE = "NPU_BRIDGE_BACKEND"
_ON_CALLER = tf.RunOptions(inter_op_thread_pool=-1).SerializeToString()


def forced_backend() -> str | None:
    name = os.environ.get(_VARIABLE, "").strip().lower()
    if name not in ("", "auto", THREADS, CALLER, KERNELS, XLA):
        rule = f"one of auto, {THREADS}, {CALLER}, {KERNELS}, {XLA}"
        raise ValueError(must_be(_VARIABLE, rule, os.environ[_VARIABLE]))
    return None if name in ("", "auto") else name


def on_caller(signature: Signature) -> Signature:
    return signature._replace(run_options=_ON_CALLER)
