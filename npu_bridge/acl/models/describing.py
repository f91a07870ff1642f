"""The calls that ask about a model's inputs, outputs and gears."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from npu_bridge.acl.core import state
from npu_bridge.acl.core.handles import Resource
from npu_bridge.acl.core.tensors import DATA_TYPES, UNDEFINED, TensorSpec
from npu_bridge.acl.models.datasets import index_below
from npu_bridge.acl.models.description import GEAR_INPUT, AclModelDescription
from npu_bridge.acl.models.loading import find_model
from npu_bridge.acl.status import (
    AclError,
    Status,
    integer,
    invalid,
    releases,
    returns_pair,
    returns_status,
    returns_value,
)
from npu_bridge.models.om.aipp import Aipp
from npu_bridge.models.om.recipe import OPEN


class Desc(Resource):
    kind = "model description"
    description: AclModelDescription | None = None


def _no_dims() -> dict[str, Any]:
    return {"name": "", "dimCount": 0, "dims": []}


@returns_value(0)
def create_desc() -> int:
    return state.register(Desc())


@releases
def destroy_desc(desc: int) -> None:
    state.destroy(Desc, desc)


@returns_status
def get_desc(desc: int, model_id: int) -> None:
    state.find(Desc, desc).description = find_model(model_id).description


@returns_value(0)
def get_num_inputs(desc: int) -> int:
    return len(_filled(desc).declared_inputs)


@returns_value(0)
def get_num_outputs(desc: int) -> int:
    return len(_filled(desc).largest_outputs)


@returns_value(0)
def get_input_size_by_index(desc: int, index: int) -> int:
    """Return an input's size in bytes, at the largest gear."""
    return _at(_filled(desc).largest_inputs, index).size


@returns_value(0)
def get_output_size_by_index(desc: int, index: int) -> int:
    """Return an output's size in bytes, at the largest gear."""
    return _at(_filled(desc).largest_outputs, index).size


@returns_value(UNDEFINED)
def get_input_data_type(desc: int, index: int) -> int:
    return DATA_TYPES[_at(_filled(desc).declared_inputs, index).dtype.name]


@returns_value(UNDEFINED)
def get_output_data_type(desc: int, index: int) -> int:
    return DATA_TYPES[_at(_filled(desc).largest_outputs, index).dtype.name]


@returns_value(UNDEFINED)
def get_input_format(desc: int, index: int) -> int:
    return _at(_filled(desc).declared_inputs, index).format


@returns_value(UNDEFINED)
def get_output_format(desc: int, index: int) -> int:
    return _at(_filled(desc).largest_outputs, index).format


@returns_value("")
def get_input_name_by_index(desc: int, index: int) -> str:
    return _at(_filled(desc).declared_inputs, index).name


@returns_value("")
def get_output_name_by_index(desc: int, index: int) -> str:
    return _at(_filled(desc).largest_outputs, index).name


@returns_pair(_no_dims)
def get_input_dims(desc: int, index: int) -> dict[str, Any]:
    """Return an input's shape, with -1 for a size that a gear gives.

    With static AIPP it is the source image's, since programs resize their pictures to it.
    """
    description = _filled(desc)
    position = index_below(len(description.declared_inputs), index)
    tensor, steps = description.declared_inputs[position], description.aipp.get(position)
    has_chroma_rows = isinstance(steps, Aipp) and steps.input_format == "YUV420SP_U8"
    if has_chroma_rows and OPEN not in tensor.dims[1:]:
        batch, rows, width, _ = tensor.dims
        tensor = tensor._replace(dims=(batch, rows * 2 // 3, width, 3))
    return _dims(tensor)


@returns_pair(_no_dims)
def get_input_dims_v2(desc: int, index: int) -> dict[str, Any]:
    """Return the shape of an input's buffer, which for YUV420SP has rows of chroma too."""
    return _dims(_at(_filled(desc).declared_inputs, index))


@returns_pair(_no_dims)
def get_output_dims(desc: int, index: int) -> dict[str, Any]:
    """Return an output's shape at the largest gear."""
    return _dims(_at(_filled(desc).largest_outputs, index))


@returns_pair(_no_dims)
def get_cur_output_dims(desc: int, index: int) -> dict[str, Any]:
    """Return an output's shape at the gear that was chosen last."""
    return _dims(_at(_filled(desc).current_outputs, index))


@returns_pair(int)
def get_input_index_by_name(desc: int, name: str) -> int:
    description = _filled(desc)
    if isinstance(name, str) and name == GEAR_INPUT and not description.has_gears:
        raise AclError(Status.INVALID_PARAM, "The model has no gears. atc gives it some.")
    return _index_of([(tensor.name,) for tensor in description.declared_inputs], name)


@returns_pair(int)
def get_output_index_by_name(desc: int, name: str) -> int:
    return _index_of(_filled(desc).output_names, name)


@returns_pair(lambda: {"batchCount": 0, "batch": []})
def get_dynamic_batch(desc: int) -> dict[str, Any]:
    """Return the gears of the batch size. It is no failure if there are none."""
    sizes = list(_filled(desc).recipe.dynamic_batch_size)
    return {"batchCount": len(sizes), "batch": sizes}


@returns_pair(lambda: {"hwCount": 0, "hw": []})
def get_dynamic_hw(desc: int, index: int) -> dict[str, Any]:
    """Return the gears of the image's size. `index` is not used, and is often -1."""
    integer("index", index, -1)
    pairs = [list(gear) for gear in _filled(desc).recipe.dynamic_image_size]
    return {"hwCount": len(pairs), "hw": pairs}


@returns_pair(int)
def get_input_dynamic_gear_count(desc: int, index: int) -> int:
    """Count the gears of ``dynamic_dims``. `index` is not used."""
    integer("index", index, -1)
    return len(_filled(desc).recipe.dynamic_dims)


@returns_pair(list[dict[str, Any]])
def get_input_dynamic_dims(desc: int, index: int, gear_count: int) -> list[dict[str, Any]]:
    """Return, for each gear, the dimensions of all inputs in a row. `index` is not used."""
    description = _filled(desc)
    integer("index", index, -1)
    integer("gear_count", gear_count, len(gears := description.recipe.dynamic_dims))
    rows = (all_dims(description.by_gear[tuple(gear)].inputs) for gear in gears)
    return [{"name": "", "dimCount": len(dims), "dims": dims} for dims in rows]


def all_dims(tensors: Sequence[TensorSpec]) -> list[int]:
    return [size for tensor in tensors for size in tensor.dims]


def _filled(handle: object) -> AclModelDescription:
    if (description := state.find(Desc, handle).description) is None:
        raise AclError(Status.INVALID_PARAM, "The description is empty. Call get_desc first.")
    return description


def _at(tensors: Sequence[TensorSpec], index: object) -> TensorSpec:
    return tensors[index_below(len(tensors), index)]


def _dims(tensor: TensorSpec) -> dict[str, Any]:
    return {"name": tensor.name, "dimCount": len(tensor.dims), "dims": list(tensor.dims)}


def _index_of(tensors: Sequence[tuple[str, ...]], name: object) -> int:
    """Return the position of the tensor that has `name` among its names."""
    for wanted in (name, name.removesuffix(":0")) if isinstance(name, str) else ():
        for index, names in enumerate(tensors):
            if wanted in names:
                return index
    raise invalid("name", f"one of {[names[-1] for names in tensors]}", name)
