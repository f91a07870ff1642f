"""Loads TensorFlow without its notices about oneDNN, CPU features and a missing GPU.

Some are printed before its log is set up, so no level hides them.
"""

from __future__ import annotations

import importlib
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType

from npu_bridge.base import environment
from npu_bridge.base.garbage import collection_paused

_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
_NOISE = (
    "^WARNING: All log messages before absl::InitializeLog",
    "^I[0-9]{4} ",
    "failed call to cuInit",
    "^=== Source Location Trace",
    "/cuda_status.cc:",
    "^$",
)


def import_tensorflow() -> ModuleType:
    """Import TensorFlow without its INFO lines, unless ``TF_CPP_MIN_LOG_LEVEL`` is 0."""
    if "tensorflow" in sys.modules or environment.variable(_LEVEL) == "0":
        return importlib.import_module("tensorflow")
    environment.export(**{_LEVEL: environment.variable(_LEVEL) or "1"})
    with _without_noise(), collection_paused():
        tf = importlib.import_module("tensorflow")
        # With a driver there is no error, and a script may yet set CUDA_VISIBLE_DEVICES.
        if not os.path.exists("/dev/nvidiactl"):
            tf.config.list_physical_devices()
    return tf


@contextmanager
def _without_noise() -> Iterator[None]:
    """Filter standard error, in a separate process so that a crash's message still gets out."""
    with ExitStack() as stack:
        try:
            saved = os.dup(2)
            stack.callback(os.close, saved)
            command = ["grep", "--text", "--line-buffered", "-Ev", "|".join(_NOISE)]
            grep = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2))
        except OSError:  # No standard error, or no grep.
            pass
        else:
            assert grep.stdin is not None
            os.dup2(grep.stdin.fileno(), 2)
            stack.callback(os.dup2, saved, 2)
        yield
