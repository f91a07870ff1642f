"""Decoding JPEG and PNG, and encoding JPEG."""

from __future__ import annotations

import dataclasses
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from npu_bridge.acl.core import state
from npu_bridge.acl.core.contexts import find_stream
from npu_bridge.acl.core.state import find
from npu_bridge.acl.images import pixels
from npu_bridge.acl.images.descriptions import JpegConfig, Picture, open_channel
from npu_bridge.acl.images.pixels import DECODER_ALIGNMENT, LARGEST_SIDE, Surface, pillow
from npu_bridge.acl.memory.regions import launch_using
from npu_bridge.acl.status import (
    AclError,
    Status,
    integer,
    invalid,
    returns_pair,
    returns_status,
    returns_values,
)
from npu_bridge.base.messages import brief

if TYPE_CHECKING:
    from PIL.Image import Image

_RGB, _RGBA, _AS_IT_IS = 12, 16, 10000
_DECODED = {"JPEG": tuple(range(7)), "PNG": (_RGB, _RGBA)}
_ENCODED = (1, 2, 7, 8, 9, 10)
_LEAST_SIDE = 32
#: Room for a JPEG's headers and tables.
_HEADER_BYTES = 4096
#: The vendor's numbers for a JPEG's subsampling, by the luma samples to one of chroma.
_SUBSAMPLINGS = {(1, 1): 0, (2, 1): 1, (2, 2): 2, (1, 2): 4, (4, 1): 5}
_GREY_JPEG, _OTHER_JPEG = 3, 1000
_COUNT = np.dtype(np.uint32)


@returns_values(0, 0, 0)
def dvpp_jpeg_get_image_info(data: int, size: int) -> tuple[int, int, int]:
    """Return ``width, height, components, ret``, from host memory."""
    return _info("JPEG", data, size)


@returns_values(0, 0, 0, _OTHER_JPEG)
def dvpp_jpeg_get_image_info_v2(data: int, size: int) -> tuple[int, int, int, int]:
    """Return ``width, height, components, subsampling, ret``."""
    with _opened("JPEG", _host_bytes(data, size)) as image:
        luma, *chroma = ((across, down) for _, across, down, _ in vars(image)["layer"])
        ratio = (luma[0] // (chroma[0][0] or 1), luma[1] // (chroma[0][1] or 1)) if chroma else None
        subsampling = _SUBSAMPLINGS.get(ratio, _OTHER_JPEG) if ratio else _GREY_JPEG
        return *image.size, 1 + len(chroma), subsampling


@returns_values(0, 0, 0)
def dvpp_png_get_image_info(data: int, size: int) -> tuple[int, int, int]:
    return _info("PNG", data, size)


@returns_pair(int)
def dvpp_jpeg_predict_dec_size(data: int, size: int, output_format: int) -> int:
    return _decoded_size("JPEG", data, size, output_format)


@returns_pair(int)
def dvpp_png_predict_dec_size(data: int, size: int, output_format: int) -> int:
    return _decoded_size("PNG", data, size, output_format)


@returns_status
def dvpp_jpeg_decode_async(channel: int, data: int, size: int, target: int, stream: int) -> None:
    """Queue a decoding, which sets the target's sizes. Damage fails the next synchronize."""
    _decode("JPEG", channel, data, size, target, stream)


@returns_status
def dvpp_png_decode_async(channel: int, data: int, size: int, target: int, stream: int) -> None:
    _decode("PNG", channel, data, size, target, stream)


@returns_pair(int)
def dvpp_jpeg_predict_enc_size(source: int, config: int) -> int:
    """Return a size that holds the encoded image, even noise at the highest quality."""
    picture = find(Picture, source)
    find(JpegConfig, config)
    width, height = pixels.FORMATS[_RGBA].strides(picture.width, picture.height, (16, 16))
    return width * height + _HEADER_BYTES


@returns_status
def dvpp_jpeg_encode_async(
    channel: int, source: int, data: int, size_ptr: int, config: int, stream: int
) -> None:
    """Queue an encoding into `data`.

    `size_ptr` points to a host uint32: the room at `data`, and afterwards the bytes written.
    """
    open_channel(channel)
    found, level = find_stream(stream), find(JpegConfig, config).level
    surface = Surface.checked("the input", find(Picture, source), write=False)
    layout = pixels.format_of("The format of the input", surface.picture.format, _ENCODED)
    _check_sides(surface.size)
    memory = state.current.memory
    room = int(memory.host_region(size_ptr, _COUNT.itemsize).as_array(_COUNT, ()))
    count = memory.region("size_ptr", size_ptr, _COUNT.itemsize, write=True)
    target = pixels.device_region("data", data, room, write=True)

    def encode() -> None:
        file = io.BytesIO()
        surface.read().save(file, "JPEG", quality=level or 100, subsampling=layout.down)
        encoded = np.frombuffer(file.getbuffer(), np.uint8)
        if encoded.size > room:
            raise invalid("The size of the output", f"at least {encoded.size}", room)
        target.first(encoded.size).as_array(encoded.dtype, encoded.shape)[...] = encoded
        count.as_array(_COUNT, ())[...] = encoded.size

    launch_using(found, [surface.region, target, count], encode)


@contextmanager
def _opened(kind: str, data: bytes) -> Iterator[Image]:
    library = pillow()
    try:
        with library.open(io.BytesIO(data), formats=[kind]) as image:
            _check_sides(image.size)
            yield image
    except AclError:
        raise
    except (OSError, ValueError, SyntaxError, library.DecompressionBombError) as error:
        cause = "" if isinstance(error, library.UnidentifiedImageError) else f": {brief(error)}"
        message = f"The data is not a {kind} image, or is damaged or cut short{cause}."
        raise AclError(Status.INVALID_PARAM, message) from None


def _check_sides(size: tuple[int, int]) -> None:
    if not all(_LEAST_SIDE <= side <= LARGEST_SIDE for side in size):
        raise invalid("The image's width and height", f"from {_LEAST_SIDE} to {LARGEST_SIDE}", size)


def _host_bytes(data: int, size: int) -> bytes:
    return state.initialized().memory.host_region(data, integer("size", size, 1)).to_bytes()


def _info(kind: str, data: int, size: int) -> tuple[int, int, int]:
    with _opened(kind, _host_bytes(data, size)) as image:
        return *image.size, len(image.getbands())


def _format_for(kind: str, number: int, image: Image) -> int:
    if kind == "PNG" and number == _AS_IT_IS:
        return _RGBA if image.has_transparency_data else _RGB
    pixels.format_of("The output's format", number, _DECODED[kind])
    return number


def _decoded_size(kind: str, data: int, size: int, output_format: int) -> int:
    with _opened(kind, _host_bytes(data, size)) as image:
        layout = pixels.FORMATS[_format_for(kind, integer("output_format", output_format), image)]
        return layout.size(*layout.strides(*image.size, DECODER_ALIGNMENT))


def _decode(kind: str, channel: int, data: int, size: int, target: int, stream: int) -> None:
    open_channel(channel)
    pillow()
    found, picture = find_stream(stream), find(Picture, target)
    asked = dataclasses.replace(picture)
    if (kind, asked.format) != ("PNG", _AS_IT_IS):
        pixels.format_of("The output's format", asked.format, _DECODED[kind])
    strides = asked.width_stride, asked.height_stride
    if any(stride % step for stride, step in zip(strides, DECODER_ALIGNMENT, strict=True)):
        raise invalid("A decoder's strides", f"multiples of {DECODER_ALIGNMENT}", strides)
    source = pixels.device_region("data", data, integer("size", size, 1), write=False)
    region = pixels.device_region("the output", asked.data, asked.size, write=False)

    def decode() -> None:
        picture.ret_code = 1
        with _opened(kind, source.to_bytes()) as image:
            if image.info.get("progressive") or image.mode == "CMYK":
                message = "A card decodes no progressive or CMYK JPEG. Save it as a baseline one."
                raise AclError(Status.FORMAT_NOT_MATCH, message)
            image.draft("YCbCr", image.size)
            asked.format = _format_for(kind, asked.format, image)
            asked.width, asked.height = image.size
            usual = pixels.FORMATS[asked.format].strides(*image.size, DECODER_ALIGNMENT)
            asked.width_stride, asked.height_stride = strides[0] or usual[0], strides[1] or usual[1]
            surface = Surface("the output", asked, region)
            surface.check(DECODER_ALIGNMENT)
            surface.write(image.convert("RGBA") if kind == "PNG" else image)
        vars(picture).update(dataclasses.asdict(asked), ret_code=0)

    launch_using(found, [source, region], decode)
