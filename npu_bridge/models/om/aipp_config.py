"""Reads the file of ``--insert_op_conf``, which is in protobuf's text format."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from npu_bridge.base.messages import brief, must_be
from npu_bridge.models.om.aipp import INPUT_FORMATS, Aipp

_Field = descriptor_pb2.FieldDescriptorProto
_SIDES = ("top", "bottom", "left", "right")
_MATRIX = [f"matrix_r{row}c{column}" for row in range(3) for column in range(3)]
_BY_CHANNEL = {
    **{name: [f"{name}_{i}" for i in range(3)] for name in ("input_bias", "output_bias")},
    **{name: [f"{name}_chn_{i}" for i in range(4)] for name in ("mean", "min", "var_reci")},
}
_CROP = ["load_start_pos_h", "load_start_pos_w", "crop_size_h", "crop_size_w"]
_SIZES = ["src_image_size_h", "src_image_size_w"]
_SWAPS = ["ax_swap_switch", "rbuv_swap_switch"]
_FIELDS = {
    _Field.TYPE_INT32: [
        *(*_SIZES, *_CROP, *_MATRIX, *_BY_CHANNEL["input_bias"], *_BY_CHANNEL["output_bias"]),
        *(f"{side}_padding_size" for side in _SIDES),
        *("related_input_rank", "max_src_image_size", "input_edge_idx"),
        *("resize_output_w", "resize_output_h", "raw_rgbir_to_f16_n"),
    ],
    _Field.TYPE_FLOAT: [
        *(*_BY_CHANNEL["mean"], *_BY_CHANNEL["min"], *_BY_CHANNEL["var_reci"]),
        *("padding_value", "cpadding_value"),
    ],
    _Field.TYPE_BOOL: [
        *(*_SWAPS, "crop", "padding", "csc_switch"),
        *("resize", "support_rotation", "single_line_mode"),
    ],
    _Field.TYPE_STRING: ["related_input_name"],
}
_ENUMS = {"aipp_mode": ("static", "dynamic"), "input_format": tuple(INPUT_FORMATS)}


class DynamicAipp(NamedTuple):
    """An AIPP whose steps are set for each run."""

    max_src_image_size: int


def parse(text: str, inputs: Sequence[str]) -> dict[int, Aipp | DynamicAipp]:
    """Return the AIPP of each of a model's `inputs` that has one, by its position."""
    try:
        operators = text_format.Merge(text, _message_type()()).aipp_op
        if not operators:
            raise ValueError("It has no aipp_op { ... }.")
        for op in text_format.Merge(text, _message_type(_Field.LABEL_REPEATED)()).aipp_op:
            for field, values in op.ListFields():
                if len(set(values)) > 1:
                    raise ValueError(f"An aipp_op gives {field.name} different values. Keep one.")
        found = {_position(op, inputs): _read(op) for op in operators}
        if len(found) < len(operators):
            raise ValueError("Each aipp_op must have a related_input_rank of its own.")
    except (text_format.ParseError, ValueError) as error:
        raise ValueError(f"insert_op_conf cannot be used: {brief(error)}") from None
    return dict(sorted(found.items()))


def _position(op: Any, inputs: Sequence[str]) -> int:
    if name := op.related_input_name:
        if name not in inputs:
            raise ValueError(must_be("related_input_name", f"one of {list(inputs)}", name))
        return inputs.index(name)
    if not 0 <= op.related_input_rank < len(inputs):
        rule = f"below the number of inputs, {len(inputs)}"
        raise ValueError(must_be("related_input_rank", rule, op.related_input_rank))
    return int(op.related_input_rank)


def _read(op: Any) -> Aipp | DynamicAipp:
    if not op.HasField("aipp_mode"):
        raise ValueError(must_be("aipp_mode", "static or dynamic", None))
    if _ENUMS["aipp_mode"][op.aipp_mode] == "dynamic":
        if op.max_src_image_size < 1:
            raise ValueError(must_be("max_src_image_size", "above 0", op.max_src_image_size))
        return DynamicAipp(op.max_src_image_size)
    if op.resize:
        raise ValueError("AIPP does not resize. Use acl.media for that.")

    def values(names: Sequence[str]) -> tuple[Any, ...]:
        return tuple(getattr(op, name) for name in names)

    settings: dict[str, Any] = {name: getattr(op, name) for name in (*_SIZES, *_SWAPS)}
    for name, fields in _BY_CHANNEL.items():
        pairs = zip(fields, getattr(Aipp, name), strict=True)
        settings[name] = tuple(getattr(op, f) if op.HasField(f) else usual for f, usual in pairs)
    if op.padding:
        settings["padding"] = values([f"{side}_padding_size" for side in _SIDES])
    return Aipp(
        _ENUMS["input_format"][op.input_format] if op.HasField("input_format") else "",
        crop=values(_CROP) if op.crop else None,
        matrix=values(_MATRIX) if op.csc_switch else None,
        padding_value=op.padding_value,
        **settings,
    )


@functools.cache
def _message_type(label: Any = _Field.LABEL_OPTIONAL) -> Any:
    """Make the file's protobuf class. With `label` repeated, a field keeps all of its values."""
    file = descriptor_pb2.FileDescriptorProto(name="aipp.proto")
    op = file.message_type.add(name="AippOp")
    for kind, names in _FIELDS.items():
        for name in names:
            op.field.add(name=name, number=len(op.field) + 1, type=kind, label=label)
    for name, words in _ENUMS.items():
        enum = op.enum_type.add(name=name.title().replace("_", ""))
        for number, word in enumerate(words):
            enum.value.add(name=word, number=number)
        type_name = f".AippOp.{enum.name}"
        op.field.add(name=name, number=len(op.field) + 1, type_name=type_name, label=label)
    config = file.message_type.add(name="Config")
    config.field.add(name="aipp_op", number=1, type_name=".AippOp", label=_Field.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Config"))
