"""``npu-bridge profile``, with its tables and its page. It needs no TensorFlow."""

from npu_bridge.cli.profile.command import main

__all__ = ["main"]
