"""Settings of the whole device."""

from __future__ import annotations

from npu_bridge import runtime
from npu_bridge.base import diagnostics
from npu_bridge.base.messages import must_be
from npu_bridge.base.unsupported import RDMA, unsupported


def set_device_sat_mode(mode: int) -> None:
    """0 makes an overflow saturate and raise the status flag. 1 makes it give inf."""
    if mode not in (0, 1):
        raise ValueError(must_be("mode", "0 (saturate) or 1 (inf and NaN)", mode))
    chip = runtime.chosen_chip()
    if mode == 1 and chip and chip.overflow is runtime.Overflow.SATURATES:
        diagnostics.warn(
            diagnostics.Kind.CHIP,
            f"set_device_sat_mode(1) has no effect: on the {chip.name} an overflow always "
            "saturates.",
            "Remove the call and read the overflow flag, as the adapter's loss scale optimizers "
            "do, or choose an Atlas A2 or A3.",
            about="set_device_sat_mode",
        )
    runtime.set_overflow_gives_inf(mode == 1)


def is_inf_nan_enabled() -> bool:
    return runtime.overflow_gives_inf()


def npu_close() -> None:
    """Wait for the work queued on this process's device."""
    runtime.get_device(runtime.select_device_id()).synchronize()


get_rdma_cache = unsupported("get_rdma_cache", RDMA)
get_var_addr_and_size = unsupported("get_var_addr_and_size", RDMA)
init_rdma_pool = unsupported("init_rdma_pool", RDMA)
malloc_shared_memory = unsupported("malloc_shared_memory", RDMA)
rdma_remote_init = unsupported("rdma_remote_init", RDMA)
rdma_remote_register = unsupported("rdma_remote_register", RDMA)
