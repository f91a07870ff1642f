"""``moxing.tensorflow``, which scripts import for the same file functions."""

from npu_bridge.launch.packages.moxing import file as file
