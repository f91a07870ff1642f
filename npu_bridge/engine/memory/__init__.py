"""What a session's variables and activations need of its device's memory."""

from npu_bridge.engine.memory.account import MemoryAccount, NoRoomError
from npu_bridge.engine.memory.needs import MemoryNeeds, TensorSize

__all__ = ["MemoryAccount", "MemoryNeeds", "NoRoomError", "TensorSize"]
