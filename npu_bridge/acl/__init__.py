"""AscendCL in its Python form, on the emulated runtime. Programs know it as ``import acl``.

A call returns its values and then a status, which is 0 for success. TensorFlow is not imported
until a model is loaded.
"""

from npu_bridge.acl import mdl, media, op, rt, util
from npu_bridge.acl.lifetime import app_log, finalize, get_soc_name, init
from npu_bridge.acl.models.datasets import (
    create_data_buffer,
    destroy_data_buffer,
    get_data_buffer_addr,
    get_data_buffer_size,
    get_data_buffer_size_v2,
)
from npu_bridge.acl.status import get_recent_err_msg

__all__ = [
    "app_log",
    "create_data_buffer",
    "destroy_data_buffer",
    "finalize",
    "get_data_buffer_addr",
    "get_data_buffer_size",
    "get_data_buffer_size_v2",
    "get_recent_err_msg",
    "get_soc_name",
    "init",
    "mdl",
    "media",
    "op",
    "rt",
    "util",
]
