"""Single operators. Every call raises ``NotImplementedError``."""

from npu_bridge.acl.absent import absent_calls

__getattr__ = absent_calls("acl.op", "it needs operators that are compiled for a card")
