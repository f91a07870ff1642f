"""The allocator of the image unit (DVPP). Its other calls raise ``NotImplementedError``."""

from npu_bridge.acl.memory.calls import dvpp_free, dvpp_malloc
from npu_bridge.base.unsupported import all_unsupported

__all__ = ["dvpp_free", "dvpp_malloc"]

__getattr__ = all_unsupported("acl.media", "it needs a card's image and video unit (DVPP)")
