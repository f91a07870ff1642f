"""Makes TensorFlow's and Keras's saves safe against a kill, and against other ranks in one folder.

There is no barrier here, since many scripts save on rank 0 alone. Each writer locks the folder,
and removes what killed writers have left there.
"""

from npu_bridge.training.checkpoints.folder_lock import ensure_folder, locking
from npu_bridge.training.checkpoints.leftovers import remove_leftovers
from npu_bridge.training.checkpoints.writers import install

__all__ = ["ensure_folder", "install", "locking", "remove_leftovers"]
