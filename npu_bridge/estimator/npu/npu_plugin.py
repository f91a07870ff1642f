"""The vendor's path to the settings of the whole device."""

from npu_bridge.training.device import (
    get_rdma_cache,
    get_var_addr_and_size,
    init_rdma_pool,
    is_inf_nan_enabled,
    malloc_shared_memory,
    npu_close,
    rdma_remote_init,
    rdma_remote_register,
    set_device_sat_mode,
)

__all__ = [
    "get_rdma_cache",
    "get_var_addr_and_size",
    "init_rdma_pool",
    "is_inf_nan_enabled",
    "malloc_shared_memory",
    "npu_close",
    "rdma_remote_init",
    "rdma_remote_register",
    "set_device_sat_mode",
]
