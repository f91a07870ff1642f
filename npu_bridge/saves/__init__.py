"""Makes TensorFlow's and Keras's saves safe against a kill, and against other ranks in one folder.

There is no barrier here, since many scripts save on rank 0 alone. Writers take `turns`, and each
removes the `leftovers` of killed ones.
"""

from npu_bridge.saves.leftovers import tidy
from npu_bridge.saves.turns import created, turn
from npu_bridge.saves.writers import install

__all__ = ["created", "install", "tidy", "turn"]
