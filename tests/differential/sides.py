"""The two sides of a comparison, and the comparison of what they saw."""

import contextlib
import json
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from npu_bridge import runtime
from tests.support import device_config

#: The rounding of a reordered sum, against the largest finite value in the array.
TOLERANCE = 1e-5


@dataclass
class Side:
    """A program draws the same choices on both sides, and notes what it gets."""

    on_device: bool
    folder: object
    #: The name scope of the program's ops, which must make no difference.
    scope: str
    notes: list = field(default_factory=list)

    def note(self, label, function, *args, **kwargs):
        """Gives the result, or None after an error."""
        try:
            result = function(*args, **kwargs)
        except tf.errors.OpError as error:
            self.notes.append((label, type(error).__name__, error.message))
            return None
        self.notes.append((label, [np.array(leaf) for leaf in tf.nest.flatten(result)], ""))
        return result

    def name_scope(self):
        return tf.name_scope(self.scope)

    def config(self, rng, mode=None):
        options = {"precision_mode": mode} if mode else {}
        observer = rng.choices(["", "enable_dump", "enable_dump_debug", "profile"], [17, 1, 1, 1])[
            0
        ]
        if observer == "profile":
            output = json.dumps({"output": str(self.folder)})
            options |= {"profiling_mode": True, "profiling_options": output}
        elif observer:
            options |= {observer: True, "dump_path": self.folder, "dump_data": "stats"}
        options["deterministic"] = int(rng.random() < 0.2)
        config = device_config(**options) if self.on_device else tf.ConfigProto()
        config.operation_timeout_in_ms = rng.choice([0, 0, 0, 0, 600_000])
        rewrites = config.graph_options.rewrite_options
        # What TensorFlow fuses loses NaNs, and the reference of a mode has nothing to fuse.
        rewrites.remapping = rewrites.OFF if mode or observer or rng.random() < 0.7 else rewrites.ON
        rewrites.disable_meta_optimizer = rng.random() < 0.1 or bool(mode and not self.on_device)
        if mode and rng.random() < 0.6:
            rewrites.arithmetic_optimization = rewrites.OFF
        return config


@contextlib.contextmanager
def tensorflow_set_to(*, control_flow_v2, gives_inf=False, fuses_in_calls=True):
    """A fresh default graph, and settings of the whole process.

    A call that is not inlined is optimized by those settings, and not by its session's.
    """
    tf.config.optimizer.set_experimental_options({"remapping": None if fuses_in_calls else False})
    (tf.enable_control_flow_v2 if control_flow_v2 else tf.disable_control_flow_v2)()
    runtime.set_overflow_gives_inf(gives_inf)
    try:
        with tf.Graph().as_default():
            yield
    finally:
        tf.disable_control_flow_v2()
        tf.config.optimizer.set_experimental_options({"remapping": None})
        runtime.set_overflow_gives_inf(False)


def first_difference(stock, device):
    """None if the two sides agree."""
    for index, (expected, actual) in enumerate(zip(stock.notes, device.notes, strict=False)):
        if not _agree(expected[1], actual[1]):
            return f"note {index}, {expected[0]}:\nstock  {expected[1:]}\ndevice {actual[1:]}"
    counts = len(stock.notes), len(device.notes)
    return None if counts[0] == counts[1] > 0 else f"the sides have {counts} notes"


def _agree(expected, actual):
    if isinstance(expected, str) or isinstance(actual, str):
        return isinstance(expected, str) == isinstance(actual, str) and expected == actual
    return len(expected) == len(actual) and all(map(_are_equal, expected, actual))


def _are_equal(expected, actual):
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(expected, actual)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(actual, expected, 0, TOLERANCE * float(scale), equal_nan=True)
