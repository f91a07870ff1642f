"""What a session's variables and activations need of its device's memory."""

from npu_bridge.engine.memory.ledger import MemoryLedger, NoRoomError
from npu_bridge.engine.memory.needs import MemoryNeeds, TensorSize

__all__ = ["MemoryLedger", "MemoryNeeds", "NoRoomError", "TensorSize"]
