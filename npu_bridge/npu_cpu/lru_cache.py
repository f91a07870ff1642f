"""The vendor's path to the index of the RDMA cache pool."""

from npu_bridge.unsupported import RDMA, unsupported

LruCache = unsupported("LruCache", RDMA)
