"""Single operators."""

# ruff: noqa: F401
# mypy: implicit-reexport
from npu_bridge.acl.operators.attributes import (
    create_attr,
    destroy_attr,
    set_attr_bool,
    set_attr_data_type,
    set_attr_float,
    set_attr_int,
    set_attr_list_bool,
    set_attr_list_float,
    set_attr_list_int,
    set_attr_list_list_int,
    set_attr_list_string,
    set_attr_string,
)
from npu_bridge.acl.operators.running import (
    cast,
    create_handle,
    create_handle_for_cast,
    destroy_handle,
    execute,
    execute_v2,
    execute_with_handle,
    set_model_dir,
)
