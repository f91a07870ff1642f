"""How a picture lies in memory, and the card's rules for that."""

from __future__ import annotations

import dataclasses
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_bridge import log
from npu_bridge.acl.core import state
from npu_bridge.acl.core.contexts import current_context
from npu_bridge.acl.images.descriptions import Picture
from npu_bridge.acl.memory.allocations import DVPP
from npu_bridge.acl.memory.regions import Region
from npu_bridge.acl.status import AclError, Status, invalid
from npu_bridge.base.messages import must_be

if TYPE_CHECKING:
    from PIL.Image import Image

Bytes = NDArray[np.uint8]
#: The alignments of strides: for resizing and encoding, and for what a decoder writes.
VPC_ALIGNMENT, DECODER_ALIGNMENT = (16, 2), (128, 16)
LARGEST_SIDE = 8192


class PixelFormat(NamedTuple):
    #: The bytes of a pixel, or of two pixels if there are two ``Y``. A plane of its own follows a
    #: slash.
    order: str
    #: How many pixels share their chroma, across and down.
    across: int = 1
    down: int = 1

    @property
    def pixel_bytes(self) -> int:
        return len(self.order.partition("/")[0]) // max(self.order.count("Y"), 1)

    def size(self, width_stride: int, height_stride: int) -> int:
        plane = width_stride * height_stride
        return plane + ("/" in self.order) * 2 * plane // (self.across * self.down)

    def strides(self, width: int, height: int, alignment: tuple[int, int]) -> tuple[int, int]:
        return _aligned(width, alignment[0]) * self.pixel_bytes, _aligned(height, alignment[1])


#: By AscendCL's numbers.
FORMATS = {
    0: PixelFormat("Y"),
    1: PixelFormat("Y/UV", 2, 2),
    2: PixelFormat("Y/VU", 2, 2),
    3: PixelFormat("Y/UV", 2),
    4: PixelFormat("Y/VU", 2),
    5: PixelFormat("Y/UV"),
    6: PixelFormat("Y/VU"),
    **{n: PixelFormat(order, 2) for n, order in enumerate(("YUYV", "UYVY", "YVYU", "VYUY"), 7)},
    **{
        number: PixelFormat(order)
        for number, order in enumerate(("YUV", "RGB", "BGR", "ARGB", "ABGR", "RGBA", "BGRA"), 11)
    },
}


def pillow() -> ModuleType:
    try:
        from PIL import Image
    except ImportError:
        message = "acl.media needs Pillow. Run: pip install 'npu_bridge[images]'"
        raise AclError(Status.FEATURE_UNSUPPORTED, message) from None
    return Image


def format_of(name: str, number: int, allowed: tuple[int, ...] = tuple(FORMATS)) -> PixelFormat:
    if number not in allowed:
        raise AclError(Status.FORMAT_NOT_MATCH, must_be(name, f"one of {list(allowed)}", number))
    return FORMATS[number]


def device_region(name: str, address: int, size: int, *, write: bool) -> Region:
    region = state.current.memory.region(name, address, size, write=write)
    if region.allocation is None or not region.is_on(current_context().device):
        raise region.refusal("is not this device's memory. Take it from acl.media.dvpp_malloc")
    if region.address % VPC_ALIGNMENT[0]:
        fault = f"must be a multiple of {VPC_ALIGNMENT[0]}"
        raise region.refusal(fault, Status.MEMORY_ADDRESS_UNALIGNED)
    if region.allocation.allocator is not DVPP:
        log.warn_once(f"A card's image unit may need memory from {DVPP.name}, and has other.")
    return region


class Surface:
    """A picture as it was described when a call took it."""

    def __init__(self, name: str, picture: Picture, region: Region) -> None:
        self.name, self.picture, self.region = name, dataclasses.replace(picture), region
        self.format = format_of(f"The format of {name}", picture.format)
        self.size = picture.width, picture.height

    @classmethod
    def checked(cls, name: str, picture: Picture, *, write: bool) -> Surface:
        """Make a checked surface. Even an output is opened to be read, since its margins stay."""
        surface = cls(name, picture, device_region(name, picture.data, picture.size, write=False))
        surface.check(VPC_ALIGNMENT)
        sharing = surface.format.across, surface.format.down
        if write and any(side % count for side, count in zip(surface.size, sharing, strict=True)):
            raise invalid(f"In this format, the width and height of {name}", "even", surface.size)
        return surface

    def check(self, alignment: tuple[int, int]) -> None:
        picture, name = self.picture, self.name
        for field, side, least in zip(("width", "height"), self.size, (10, 6), strict=True):
            if not least <= side <= LARGEST_SIDE:
                raise invalid(f"The {field} of {name}", f"from {least} to {LARGEST_SIDE}", side)
        strides = picture.width_stride, picture.height_stride
        needed = self.format.strides(*self.size, alignment)
        for field, stride, least, step in zip(
            ("width", "height"), strides, needed, alignment, strict=True
        ):
            if stride < least or stride % step:
                rule = f"a multiple of {step}, and at least {least}"
                raise invalid(f"The {field}_stride of {name}", rule, stride)
        if self.region.count < (size := self.format.size(*strides)):
            rule = f"at least {size}, for the strides {strides}"
            raise invalid(f"The size of {name}", rule, self.region.count)

    def read(self) -> Image:
        width, height = self.size
        planes = {
            letter: plane.repeat(down, 0).repeat(across, 1)[:height, :width]
            for letter, (plane, across, down) in self._planes().items()
        }
        letters = "YUV" if "Y" in planes else "RGBA"[: len(planes)]
        grey = np.full((height, width), 128, np.uint8)
        bands = [pillow().fromarray(np.array(planes.get(letter, grey))) for letter in letters]
        return pillow().merge("YCbCr" if "Y" in planes else letters, bands)

    def write(self, image: Image, left: int = 0, top: int = 0) -> None:
        planes = self._planes()
        letters = "YUV" if "Y" in planes else "RGBA"[: len(planes)]
        if image.mode != (mode := "YCbCr" if "Y" in planes else letters):
            image = image.convert("RGB").convert(mode)
        for letter, band in zip(letters, image.split(), strict=True):
            if letter in planes:
                plane, across, down = planes[letter]
                values = np.asarray(band.reduce((across, down)))
                plane[top // down :, left // across :][: len(values), : values.shape[1]] = values

    def _planes(self) -> dict[str, tuple[Bytes, int, int]]:
        """Return a view of each channel, and how many pixels share a value, across and down."""
        layout, stride, rows = self.format, self.picture.width_stride, self.picture.height_stride
        size = layout.size(stride, rows)
        memory = self.region.first(size).as_array(np.dtype(np.uint8), (size,))
        first, _, second = layout.order.partition("/")
        planes = [(first, memory[: stride * rows].reshape(rows, -1))]
        if second:
            planes.append((second, memory[stride * rows :].reshape(rows // layout.down, -1)))
        views = {}
        for order, plane in planes:
            for letter in order:
                across, down = (layout.across, layout.down) if letter in "UV" else (1, 1)
                step = len(order) // order.count(letter)
                views[letter] = plane[:, order.index(letter) :: step], across, down
        return views


def _aligned(number: int, step: int) -> int:
    return number + -number % step
