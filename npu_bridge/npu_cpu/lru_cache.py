"""The vendor's path to the index of the RDMA cache pool."""

from npu_bridge.base.unsupported import RDMA, unsupported

LruCache = unsupported("LruCache", RDMA)
