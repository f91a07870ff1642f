"""Channels, picture descriptions and the configs of the image unit."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from npu_bridge.acl.core import state
from npu_bridge.acl.core.contexts import current_context
from npu_bridge.acl.core.handles import Resource
from npu_bridge.acl.core.state import find
from npu_bridge.acl.status import (
    MAX_SIZE,
    AclError,
    Status,
    integer,
    named,
    releases,
    returns_status,
    returns_value,
)

_UINT32 = 2**32 - 1


@dataclasses.dataclass
class Picture(Resource):
    kind = "picture description"
    data: int = 0
    size: int = 0
    format: int = 1
    width: int = 0
    height: int = 0
    #: In bytes, and in rows.
    width_stride: int = 0
    height_stride: int = 0
    ret_code: int = 0


class Batch(Resource):
    kind = "batch of picture descriptions"

    def __init__(self, pictures: list[Picture]) -> None:
        self.pictures = pictures


class Channel(Resource):
    kind = "channel description"
    is_open = False
    mode = 0


class Area(NamedTuple):
    """A rectangle of pixels, with all four edges included."""

    left: int
    right: int
    top: int
    bottom: int


class Roi(Resource):
    kind = "area config"

    def __init__(self, area: Area) -> None:
        self.area = area


class ResizeConfig(Resource):
    kind = "resize config"
    interpolation = 0


class JpegConfig(Resource):
    kind = "JPEG config"
    level = 100


def _generate_calls(noun: str, kind: type[Resource], **most: int) -> dict[str, Callable[..., Any]]:
    """Make the calls that create and destroy a `kind`, and set and get each of its fields."""

    def create() -> int:
        return state.register(kind())

    def destroy(handle: int) -> None:
        state.destroy(kind, handle)

    def accessors(field: str) -> list[Callable[..., Any]]:
        def set_field(handle: int, value: int) -> None:
            setattr(find(kind, handle), field, integer(field, value, 0, most[field]))

        def get_field(handle: int) -> int:
            return int(getattr(find(kind, handle), field))

        return [
            returns_status(named(f"dvpp_set_{noun}_{field}", set_field)),
            returns_value(0)(named(f"dvpp_get_{noun}_{field}", get_field)),
        ]

    calls: list[Callable[..., Any]] = [
        returns_value(0)(named(f"dvpp_create_{noun}", create)),
        releases(named(f"dvpp_destroy_{noun}", destroy)),
        *(call for field in most for call in accessors(field)),
    ]
    return {call.__name__: call for call in calls}


def _edge_setter(edge: str) -> Callable[[int, int], int]:
    def set_edge(config: int, offset: int) -> None:
        roi = find(Roi, config)
        roi.area = _area(*(roi.area._asdict() | {edge: offset}).values())

    return returns_status(named(f"dvpp_set_roi_config_{edge}", set_edge))


#: By their names in `acl.media`.
GENERATED_CALLS = {
    **{call.__name__: call for call in map(_edge_setter, Area._fields)},
    **_generate_calls(
        "pic_desc",
        Picture,
        **{f.name: MAX_SIZE if f.name == "data" else _UINT32 for f in dataclasses.fields(Picture)},
    ),
    **_generate_calls("channel_desc", Channel, mode=15),
    **_generate_calls("resize_config", ResizeConfig, interpolation=4),
    **_generate_calls("jpege_config", JpegConfig, level=100),
}


@returns_status
def dvpp_create_channel(channel_desc: int) -> None:
    current_context()
    find(Channel, channel_desc).is_open = True


@releases
def dvpp_destroy_channel(channel_desc: int) -> None:
    open_channel(channel_desc).is_open = False


def open_channel(handle: object) -> Channel:
    if not (channel := find(Channel, handle)).is_open:
        raise AclError(Status.INVALID_PARAM, "The channel is not open. Call dvpp_create_channel.")
    return channel


@returns_value(0)
def dvpp_create_roi_config(left: int, right: int, top: int, bottom: int) -> int:
    return state.register(Roi(_area(left, right, top, bottom)))


@returns_status
def dvpp_set_roi_config(config: int, left: int, right: int, top: int, bottom: int) -> None:
    find(Roi, config).area = _area(left, right, top, bottom)


@releases
def dvpp_destroy_roi_config(config: int) -> None:
    state.destroy(Roi, config)


@returns_value(0)
def dvpp_create_batch_pic_desc(batch_size: int) -> int:
    pictures = [Picture() for _ in range(integer("batch_size", batch_size, 1, 256))]
    for picture in pictures:
        state.register(picture)
    return state.register(Batch(pictures))


@returns_value(0)
def dvpp_get_pic_desc(batch_pic_desc: int, index: int) -> int:
    pictures = find(Batch, batch_pic_desc).pictures
    return pictures[integer("index", index, 0, len(pictures) - 1)].handle


@releases
def dvpp_destroy_batch_pic_desc(batch_pic_desc: int) -> None:
    for picture in state.destroy(Batch, batch_pic_desc).pictures:
        state.current.handles.discard(picture)


def _area(*offsets: object) -> Area:
    pairs = zip(Area._fields, offsets, strict=True)
    return Area(*(integer(name, offset, 0, _UINT32) for name, offset in pairs))
