"""``moxing.framework``, which scripts import for the same file functions."""

from npu_bridge.stand_ins.moxing import file as file
