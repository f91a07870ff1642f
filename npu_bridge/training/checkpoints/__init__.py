"""Makes TensorFlow's and Keras's saves safe against a kill, and against other ranks in one folder.

There is no barrier here, since many scripts save on rank 0 alone. Writers take `turns`, and each
removes the `leftovers` of killed ones.
"""

from npu_bridge.training.checkpoints.folder_lock import ensure_folder, writing_in
from npu_bridge.training.checkpoints.leftovers import tidy
from npu_bridge.training.checkpoints.writers import install

__all__ = ["ensure_folder", "install", "tidy", "writing_in"]
