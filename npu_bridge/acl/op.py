"""Single operators. Every call raises ``NotImplementedError``."""

from npu_bridge.base.unsupported import all_unsupported

__getattr__ = all_unsupported("acl.op", "it needs operators that are compiled for a card")
