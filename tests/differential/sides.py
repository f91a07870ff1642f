"""The two sides of a comparison: a stock session, and one on the device."""

import contextlib
import json
from dataclasses import dataclass

import tensorflow as tf

from npu_bridge import runtime
from tests.differential.notes import Notes
from tests.support import device_config


@dataclass
class Side(Notes):
    """A program draws the same choices on both sides, and notes what it gets."""

    on_device: bool
    folder: object
    #: The name scope of the program's ops, which must make no difference.
    scope: str
    #: Whether the device's session dumps. Both sides know it.
    is_dumped: bool = False

    def name_scope(self):
        return tf.name_scope(self.scope)

    def config(self, rng, mode=None):
        options = {"precision_mode": mode} if mode else {}
        observer = rng.choices(["", "enable_dump", "enable_dump_debug", "profile"], [17, 1, 1, 1])[
            0
        ]
        self.is_dumped = observer.startswith("enable_dump")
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
        runtime.set_overflow_gives_inf(None)
