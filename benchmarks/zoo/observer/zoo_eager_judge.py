"""Watches a script for TensorFlow 2 run to its end, with Keras's epochs cut short.

It has trained if a Keras optimizer changed weights, and all of them are finite at the end.
"""

import atexit
import json
import os
import sys

import numpy as np
import wrapt

STEPS_PER_EPOCH = 4

_first_values = {}


def start(_):
    source = "tf_keras.src"
    optimizers = f"{source}.optimizers.legacy.optimizer_v2"
    wrapt.wrap_function_wrapper(optimizers, "OptimizerV2._create_all_weights", _note_weights)
    wrapt.wrap_function_wrapper(f"{source}.engine.data_adapter", "DataHandler._infer_steps", _cut)
    atexit.register(_finish)


def _note_weights(stock, _, args, kwargs):
    for variable in args[0]:
        if id(variable) not in _first_values:
            # A variable that is made in a function has no value until its first call.
            is_ready = variable.is_initialized()
            _first_values[id(variable)] = variable, variable.numpy() if is_ready else None
    return stock(*args, **kwargs)


def _cut(stock, _, args, kwargs):
    frame, steps = sys._getframe(), stock(*args, **kwargs)
    while frame and frame.f_code.co_name != "predict":
        frame = frame.f_back
    return steps if frame or steps is None else min(steps, STEPS_PER_EPOCH)


def _finish():
    pairs = [(variable.numpy(), first) for variable, first in _first_values.values()]
    if pairs:
        changed = sum(first is not None and not np.array_equal(now, first) for now, first in pairs)
        is_finite = all(np.isfinite(now).all() for now, _ in pairs)
        verdict = {"weights": len(pairs), "changed": changed, "finite": is_finite}
        with open(os.environ["ZOO_EAGER_VERDICT"], "w") as file:
            json.dump(dict(verdict, trained=bool(changed) and is_finite), file)
