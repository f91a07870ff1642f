"""Puts the judge into each Python that a model starts. This folder keeps to Python 3.7."""

import gc
import os
import socket
import sys

import wrapt

_connect = socket.socket.connect


def _connect_locally(self, address):
    if self.family != socket.AF_UNIX:
        raise OSError(f"A model under test may not connect to {address}.")
    return _connect(self, address)


def _start(_):
    import zoo_judge

    zoo_judge.start()


gc.set_threshold(100_000)  # Large graphs build much faster.
socket.socket.connect = _connect_locally
if os.environ.get("ZOO_VERDICT"):
    wrapt.register_post_import_hook(_start, "tensorflow.python.training.training")
if os.environ.get("ZOO_EAGER_VERDICT"):
    wrapt.register_post_import_hook("zoo_eager_judge:start", "npu_device")
if os.environ.get("ZOO_STUBS"):
    import zoo_stubs

    sys.meta_path.insert(0, zoo_stubs.Finder())
