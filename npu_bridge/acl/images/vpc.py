"""Resizing, cropping and pasting. Each is one area of a picture, scaled into an area of another."""

from __future__ import annotations

from collections.abc import Sequence

from npu_bridge.acl.core.contexts import find_stream
from npu_bridge.acl.core.state import find
from npu_bridge.acl.images.descriptions import Area, Batch, Picture, ResizeConfig, Roi, open_channel
from npu_bridge.acl.images.pixels import Surface, pillow
from npu_bridge.acl.memory.regions import launch_using
from npu_bridge.acl.status import each_of, integer, invalid, returns_pair, returns_status

_NEAREST = (2, 4)
_MOST_SHRUNK, _MOST_ENLARGED = 32, 16
_PASTE_ALIGNMENT = 16


class _Resize:
    """One queued scaling of an area into another. None for an area is the whole picture."""

    def __init__(
        self, source: int, target: int, crop: int | None, paste: int | None, config: int | None
    ) -> None:
        self.source = Surface.checked("the input", find(Picture, source), write=False)
        self.target = Surface.checked("the output", find(Picture, target), write=True)
        self._crop = _area("crop", crop, self.source)
        self._paste = _area("paste", paste, self.target)
        if self._paste.left % _PASTE_ALIGNMENT:
            rule = f"a multiple of {_PASTE_ALIGNMENT}"
            raise invalid("The left of the paste area", rule, self._paste.left)
        for old, new in zip(_size(self._crop), _size(self._paste), strict=True):
            if not old / _MOST_SHRUNK <= new <= old * _MOST_ENLARGED:
                rule = f"from 1/{_MOST_SHRUNK} to {_MOST_ENLARGED}"
                raise invalid("The scale", rule, f"{old} pixels to {new}")
        is_nearest = config is not None and find(ResizeConfig, config).interpolation in _NEAREST
        self._filter = getattr(pillow().Resampling, "NEAREST" if is_nearest else "BILINEAR")

    def __call__(self) -> None:
        left, right, top, bottom = self._crop
        image = self.source.read().crop((left, top, right + 1, bottom + 1))
        resized = image.resize(_size(self._paste), self._filter)
        self.target.write(resized, self._paste.left, self._paste.top)


@returns_status
def dvpp_vpc_resize_async(channel: int, source: int, target: int, config: int, stream: int) -> None:
    _queue(channel, stream, [_Resize(source, target, None, None, config)])


@returns_status
def dvpp_vpc_convert_color_async(channel: int, source: int, target: int, stream: int) -> None:
    _queue(channel, stream, [_Resize(source, target, None, None, None)])


@returns_status
def dvpp_vpc_crop_async(channel: int, source: int, target: int, crop: int, stream: int) -> None:
    """Queue a crop, scaled to fill the output."""
    _queue(channel, stream, [_Resize(source, target, crop, None, None)])


@returns_status
def dvpp_vpc_crop_resize_async(
    channel: int, source: int, target: int, crop: int, config: int, stream: int
) -> None:
    _queue(channel, stream, [_Resize(source, target, crop, None, config)])


@returns_status
def dvpp_vpc_crop_and_paste_async(
    channel: int, source: int, target: int, crop: int, paste: int, stream: int
) -> None:
    """Queue a crop, scaled into the area `paste`. The rest of the output stays as it is."""
    _queue(channel, stream, [_Resize(source, target, crop, paste, None)])


@returns_status
def dvpp_vpc_crop_resize_paste_async(
    channel: int, source: int, target: int, crop: int, paste: int, config: int, stream: int
) -> None:
    _queue(channel, stream, [_Resize(source, target, crop, paste, config)])


@returns_pair(int)
def dvpp_vpc_batch_crop_async(
    channel: int, sources: int, counts: list[int], targets: int, crops: list[int], stream: int
) -> int:
    """Queue `counts[i]` crops of each input i. Returns ``targets, ret``."""
    _queue(channel, stream, _batch(sources, counts, targets, crops, None))
    return targets


@returns_pair(int)
def dvpp_vpc_batch_crop_resize_async(
    channel: int,
    sources: int,
    counts: list[int],
    targets: int,
    crops: list[int],
    config: int,
    stream: int,
) -> int:
    _queue(channel, stream, _batch(sources, counts, targets, crops, None, config))
    return targets


@returns_pair(int)
def dvpp_vpc_batch_crop_and_paste_async(
    channel: int,
    sources: int,
    counts: list[int],
    targets: int,
    crops: list[int],
    pastes: list[int],
    stream: int,
) -> int:
    _queue(
        channel, stream, _batch(sources, counts, targets, crops, each_of("pastes", pastes, integer))
    )
    return targets


def _batch(
    sources: int,
    counts: object,
    targets: int,
    crops: object,
    pastes: list[int] | None,
    config: int | None = None,
) -> list[_Resize]:
    inputs, outputs = (find(Batch, handle).pictures for handle in (sources, targets))
    numbers = each_of("counts", counts, lambda name, count: integer(name, count, 0, len(outputs)))
    if len(numbers) > len(inputs):
        raise invalid("The length of counts", f"at most {len(inputs)}", len(numbers))
    repeated = [p for p, count in zip(inputs, numbers, strict=False) for _ in range(count)]
    areas = each_of("crops", crops, integer)
    places: Sequence[int | None] = [None] * len(areas) if pastes is None else pastes
    if len(repeated) > min(len(outputs), len(areas), len(places)):
        raise invalid("The sum of counts", "at most the number of outputs and areas", len(repeated))
    jobs = zip(repeated, outputs, areas, places, strict=False)
    return [_Resize(a.handle, b.handle, crop, paste, config) for a, b, crop, paste in jobs]


def _queue(channel: int, stream: int, jobs: list[_Resize]) -> None:
    open_channel(channel)
    found = find_stream(stream)
    for job in jobs:
        launch_using(found, [job.source.region, job.target.region], job)


def _area(name: str, config: int | None, surface: Surface) -> Area:
    width, height = surface.size
    if config is None:
        return Area(0, width - 1, 0, height - 1)
    area = find(Roi, config).area
    if [offset % 2 for offset in area] != [0, 1, 0, 1]:
        rule = "even at the left and the top, and odd at the right and the bottom"
        raise invalid(f"The {name} area", rule, area)
    # The last chroma of an odd side has a whole pair of pixels.
    if area.right >= width + width % 2 or area.bottom >= height + height % 2:
        raise invalid(f"The {name} area", f"within the {width} x {height} picture", area)
    if _size(area)[0] < 10 or _size(area)[1] < 6:
        raise invalid(f"The {name} area", "at least 10 x 6", area)
    return area._replace(right=min(area.right, width - 1), bottom=min(area.bottom, height - 1))


def _size(area: Area) -> tuple[int, int]:
    return area.right - area.left + 1, area.bottom - area.top + 1
