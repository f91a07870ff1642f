"""The vendor's path to the embedding service. Every name in it raises when called."""

from npu_bridge.base.unsupported import EMBEDDING_SERVICE, all_unsupported

__getattr__ = all_unsupported("npu_embedding", EMBEDDING_SERVICE)
