"""The collective library's import name. Its code is in ``npu_bridge.distributed``."""
