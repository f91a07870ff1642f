"""The settings of a dynamic AIPP, and the questions about a model's."""

from __future__ import annotations

import dataclasses
from typing import Any

from npu_bridge.acl.core import state
from npu_bridge.acl.core.handles import Resource
from npu_bridge.acl.models.datasets import Dataset, index_below
from npu_bridge.acl.models.loading import find_model
from npu_bridge.acl.status import (
    AclError,
    Status,
    integer,
    invalid,
    named,
    real,
    releases,
    returns_pair,
    returns_status,
    returns_value,
    returns_values,
)
from npu_bridge.models.om.aipp import INPUT_FORMATS, Aipp

_WITHOUT, _STATIC, _DYNAMIC, _ATTACHED = range(4)
_NO_INDEX = 0xFFFFFFFF
_LARGEST_BATCH = 2**16


class AippSet(Resource):
    kind = "set of AIPP settings"

    def __init__(self, batch_size: int) -> None:
        self.images = [Aipp()] * batch_size


@returns_value(0)
def create_aipp(batch_size: int) -> int:
    return state.register(AippSet(integer("batch_size", batch_size, 1, _LARGEST_BATCH)))


@releases
def destroy_aipp(aipp_set: int) -> None:
    state.destroy(AippSet, aipp_set)


@returns_status
def set_aipp_input_format(aipp_set: int, input_format: int) -> None:
    number = integer("input_format", input_format, 1, len(INPUT_FORMATS))
    _set(aipp_set, input_format=list(INPUT_FORMATS)[number - 1])


@returns_status
def set_aipp_src_image_size(aipp_set: int, width: int, height: int) -> None:
    sizes = _sizes(width=width, height=height)
    _set(aipp_set, src_image_size_w=sizes[0], src_image_size_h=sizes[1])


@returns_status
def set_aipp_csc_params(aipp_set: int, csc_switch: int, *values: Any) -> None:
    """Set the colour conversion.

    `values` are the matrix, the output's three biases and the input's, singly or in lists.
    """
    flat = [n for value in values for n in (value if isinstance(value, list | tuple) else [value])]
    if len(flat) != 15:
        raise invalid("The number of values after csc_switch", "15", len(flat))
    matrix = tuple(integer("Each value of the matrix", n, -(2**15), 2**15 - 1) for n in flat[:9])
    biases = tuple(integer("Each bias", n, 0, 255) for n in flat[9:])
    is_on = _is_on("csc_switch", csc_switch)
    _set(aipp_set, matrix=matrix if is_on else None, output_bias=biases[:3], input_bias=biases[3:])


@returns_status
def set_aipp_rbuv_swap_switch(aipp_set: int, switch: int) -> None:
    _set(aipp_set, rbuv_swap_switch=_is_on("switch", switch))


@returns_status
def set_aipp_ax_swap_switch(aipp_set: int, switch: int) -> None:
    _set(aipp_set, ax_swap_switch=_is_on("switch", switch))


@returns_status
def set_aipp_crop_params(
    aipp_set: int, switch: int, left: int, top: int, width: int, height: int, batch_index: int
) -> None:
    crop = _sizes(top=top, left=left, height=height, width=width)
    _set_one(aipp_set, batch_index, crop=crop if _is_on("switch", switch) else None)


@returns_status
def set_aipp_padding_params(
    aipp_set: int, switch: int, top: int, bottom: int, left: int, right: int, batch_index: int
) -> None:
    padding = _sizes(top=top, bottom=bottom, left=left, right=right)
    _set_one(aipp_set, batch_index, padding=padding if _is_on("switch", switch) else Aipp.padding)


@returns_status
def set_aipp_scf_params(aipp_set: int, switch: int, *sizes: int) -> None:
    state.find(AippSet, aipp_set)
    if _is_on("switch", switch):
        raise AclError(Status.FEATURE_UNSUPPORTED, "AIPP does not resize. Use acl.media for that.")


def _by_channel(call_name: str, field: str) -> Any:
    def call(aipp_set: int, c0: float, c1: float, c2: float, c3: float, batch_index: int) -> None:
        values = tuple(real("Each channel's value", value) for value in (c0, c1, c2, c3))
        _set_one(aipp_set, batch_index, **{field: values})

    return returns_status(named(call_name, call))


set_aipp_dtc_pixel_mean = _by_channel("set_aipp_dtc_pixel_mean", "mean")
set_aipp_dtc_pixel_min = _by_channel("set_aipp_dtc_pixel_min", "min")
set_aipp_pixel_var_reci = _by_channel("set_aipp_pixel_var_reci", "var_reci")


@returns_status
def set_input_aipp(model_id: int, dataset: int, index: int, aipp_set: int) -> None:
    """Copy the settings to a dataset. `index` is that of ``ascend_dynamic_aipp_data``."""
    attached = find_model(model_id).description.attached
    _attach({extra: position for position, extra in attached.items()}, dataset, index, aipp_set)


@returns_status
def set_aipp_by_input_index(model_id: int, dataset: int, index: int, aipp_set: int) -> None:
    """Copy the settings to a dataset. `index` is that of the images."""
    attached = find_model(model_id).description.attached
    _attach({position: position for position in attached}, dataset, index, aipp_set)


@returns_values(_WITHOUT, _NO_INDEX)
def get_aipp_type(model_id: int, index: int) -> tuple[int, int]:
    """Return the kind of input, and the index of the one that carries its dynamic settings."""
    description = find_model(model_id).description
    position = index_below(len(description.declared_inputs), index)
    if position in description.attached:
        return _DYNAMIC, description.attached[position]
    if position in description.attached.values():
        return _ATTACHED, _NO_INDEX
    return (_STATIC if position in description.aipp else _WITHOUT), _NO_INDEX


@returns_pair(dict)
def get_first_aipp_info(model_id: int, index: int) -> dict[str, Any]:
    steps = find_model(model_id).description.aipp.get(integer("index", index))
    if not isinstance(steps, Aipp):
        raise AclError(Status.GE_AIPP_NOT_EXIST, f"The input {index} has no static AIPP.")
    info = {
        "inputFormat": list(INPUT_FORMATS).index(steps.input_format) + 1,
        "srcImageSizeW": steps.src_image_size_w,
        "srcImageSizeH": steps.src_image_size_h,
        "cropSwitch": int(steps.crop is not None),
        "paddingSwitch": int(any(steps.padding)),
        "cscSwitch": int(steps.matrix is not None),
        "rbuvSwapSwitch": int(steps.rbuv_swap_switch),
        "axSwapSwitch": int(steps.ax_swap_switch),
    }
    for names, values in (
        (["loadStartPosH", "loadStartPosW", "cropSizeH", "cropSizeW"], steps.crop or [0] * 4),
        ([f"{side}PaddingSize" for side in ("top", "bottom", "left", "right")], steps.padding),
        ([f"matrixR{r}C{c}" for r in range(3) for c in range(3)], steps.matrix or [0] * 9),
    ):
        info |= dict(zip(names, values, strict=True))
    numbered: dict[str, Any] = {"inputBias": steps.input_bias, "outputBias": steps.output_bias}
    numbered |= {"meanChn": steps.mean, "minChn": steps.min, "varReciChn": steps.var_reci}
    return info | {f"{key}{i}": n for key, row in numbered.items() for i, n in enumerate(row)}


def _attach(positions: dict[int, int], dataset: int, index: int, aipp_set: int) -> None:
    if not positions:
        raise AclError(Status.MODEL_NOT_DYNAMIC, "The model has no dynamic AIPP.")
    if (number := integer("index", index)) not in positions:
        raise invalid("index", f"one of {list(positions)}", number)
    state.find(Dataset, dataset).aipp[positions[number]] = list(
        state.find(AippSet, aipp_set).images
    )


def _set(aipp_set: int, **changes: Any) -> None:
    found = state.find(AippSet, aipp_set)
    found.images = [dataclasses.replace(image, **changes) for image in found.images]


def _set_one(aipp_set: int, batch_index: int, **changes: Any) -> None:
    images = state.find(AippSet, aipp_set).images
    index = integer("batch_index", batch_index, 0, len(images) - 1)
    images[index] = dataclasses.replace(images[index], **changes)


def _is_on(name: str, switch: object) -> bool:
    return bool(integer(name, switch, 0, 1))


def _sizes(**sizes: object) -> tuple[int, ...]:
    return tuple(integer(name, size, 0, 4096) for name, size in sizes.items())
