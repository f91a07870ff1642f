"""The allocator of the image unit (DVPP). Its other calls raise ``NotImplementedError``."""

from npu_bridge.acl.absent import absent_calls
from npu_bridge.acl.memory.calls import dvpp_free, dvpp_malloc

__all__ = ["dvpp_free", "dvpp_malloc"]

__getattr__ = absent_calls("acl.media", "it needs a card's image and video unit (DVPP)")
