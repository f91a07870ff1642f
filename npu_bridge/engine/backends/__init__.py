"""The ways to run a step, and the choice among them."""

from npu_bridge.engine.backends.chooser import Chooser

__all__ = ["Chooser"]
