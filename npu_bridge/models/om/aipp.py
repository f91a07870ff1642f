"""AIPP, the card's preprocessing of images on their way into a model."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge.base.messages import must_be

#: In the order of their numbers in AscendCL, from 1, with the bytes of a pixel's first plane.
INPUT_FORMATS = {"YUV420SP_U8": 1, "XRGB8888_U8": 4, "RGB888_U8": 3, "YUV400_U8": 1}
_YUV420, _XRGB, _RGB, _GREY = INPUT_FORMATS
_LARGEST_SIDE, _LARGEST_HALF = 4096, 65504


@dataclasses.dataclass(frozen=True)
class Aipp:
    """The preprocessing steps for one image, in their order. A source size of 0 is the model's."""

    input_format: str = ""
    src_image_size_h: int = 0
    src_image_size_w: int = 0
    #: The top, the left, the height and the width. A size of 0 is what the model leaves room for.
    crop: tuple[int, ...] | None = None
    ax_swap_switch: bool = False
    rbuv_swap_switch: bool = False
    #: Row by row, in 256ths. None for no conversion of colours.
    matrix: tuple[int, ...] | None = None
    input_bias: tuple[int, ...] = (16, 128, 128)
    output_bias: tuple[int, ...] = (16, 128, 128)
    mean: tuple[float, ...] = (0, 0, 0, 0)
    min: tuple[float, ...] = (0, 0, 0, 0)
    var_reci: tuple[float, ...] = (1, 1, 1, 1)
    #: At the top, the bottom, the left and the right.
    padding: tuple[int, ...] = (0, 0, 0, 0)
    padding_value: float = 0.0

    def source_shape(self, model: Sequence[int]) -> tuple[int, int, int]:
        """Return the shape of one image's bytes, given the `model`'s height, width and channels.

        Raises:
            ValueError: These steps cannot give that.
        """
        self._check_numbers()
        inner, source = self._unpadded(model), self._source_size(model)
        top, left, *cropped = self.crop or (0, 0, *source)
        if (size := [given or free for given, free in zip(cropped, inner, strict=True)]) != inner:
            what = "The crop's" if self.crop else "src_image_size's"
            rule = f"{inner}, which with the padding is what the model takes"
            raise ValueError(must_be(f"{what} height and width", rule, size))
        if (
            min(*size, top + 1, left + 1) < 1
            or top + size[0] > source[0]
            or left + size[1] > source[1]
        ):
            rule = f"within the image, whose height and width are {source}"
            raise ValueError(
                must_be("The crop's top, left, height and width", rule, [top, left, *size])
            )
        if max(source) > _LARGEST_SIDE:
            raise ValueError(must_be("src_image_size", f"at most {_LARGEST_SIDE}", source))
        if self.input_format == _YUV420 and any(n % 2 for n in (*source, top, left)):
            what = f"With {_YUV420}, src_image_size and load_start_pos"
            raise ValueError(must_be(what, "even", [*source, top, left]))
        channels = {_GREY: (1,), _XRGB: (1, 3, 4)}.get(self.input_format, (1, 3))
        if model[2] not in channels:
            what = f"With {self.input_format}, the model's number of channels"
            raise ValueError(must_be(what, " or ".join(map(str, channels)), model[2]))
        rows = source[0] * 3 // 2 if self.input_format == _YUV420 else source[0]
        return rows, source[1], INPUT_FORMATS[self.input_format]

    def apply(self, image: NDArray[np.uint8], model: Sequence[int]) -> NDArray[np.float16]:
        """Preprocess an `image` of the `source_shape` into an array of the shape `model`."""
        height, width = self._unpadded(model)
        top, left = (self.crop or (0, 0))[:2]
        pixels = self._pixels(image)[top : top + height, left : left + width].astype(np.int32)
        if self.ax_swap_switch and self.input_format == _XRGB:
            pixels = np.roll(pixels, -1, axis=2)
        if self.input_format != _GREY:
            pixels[..., :3] = self._coloured(pixels[..., :3])
        mean, least, factor = (
            np.array(n[: model[2]], np.float32) for n in (self.mean, self.min, self.var_reci)
        )
        values = (pixels[..., : model[2]].astype(np.float32) - mean - least) * factor
        margins = (self.padding[:2], self.padding[2:], (0, 0))
        padded = np.pad(values, margins, constant_values=self.padding_value)
        return padded.clip(-_LARGEST_HALF, _LARGEST_HALF).astype(np.float16)

    def converters_objections(self) -> Iterator[str]:
        """Yield each number that works here, but that the vendor's manual does not allow."""
        for channel, (mean, least) in enumerate(zip(self.mean, self.min, strict=True)):
            if mean % 1:
                message = must_be(f"mean_chn_{channel}", "a whole number", round(mean, 5))
                yield f"{message}. Add the fraction to min_chn_{channel}, for the same result."
            if not 0 <= least <= 255:
                yield must_be(f"min_chn_{channel}", "from 0 to 255", round(least, 5))

    def _pixels(self, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
        if self.input_format != _YUV420:
            return image
        height = len(image) * 2 // 3
        chroma = image[height:].reshape(height // 2, -1, 2).repeat(2, axis=0).repeat(2, axis=1)
        return np.concatenate([image[:height], chroma], axis=2)

    def _coloured(self, pixels: NDArray[Any]) -> NDArray[Any]:
        is_yuv = self.input_format == _YUV420
        if self.rbuv_swap_switch:
            pixels = pixels[..., [0, 2, 1] if is_yuv else [2, 1, 0]]
        if self.matrix is None:
            return pixels
        matrix = np.array(self.matrix, np.int32).reshape(3, 3).T
        if is_yuv:
            return (((pixels - self.input_bias) @ matrix) >> 8).clip(0, 255)
        return (((pixels @ matrix) >> 8) + self.output_bias).clip(0, 255)

    def _unpadded(self, model: Sequence[int]) -> list[int]:
        return [model[0] - sum(self.padding[:2]), model[1] - sum(self.padding[2:])]

    def _source_size(self, model: Sequence[int]) -> list[int]:
        height, width = self._unpadded(model)
        return [self.src_image_size_h or height, self.src_image_size_w or width]

    def _check_numbers(self) -> None:
        if self.input_format not in INPUT_FORMATS:
            rule = f"one of {', '.join(INPUT_FORMATS)}"
            raise ValueError(must_be("input_format", rule, self.input_format or None))
        for name, values, least, most in (
            ("matrix_r*c*", self.matrix or (), -32768, 32767),
            ("input_bias_* and output_bias_*", (*self.input_bias, *self.output_bias), 0, 255),
            ("mean_chn_*", self.mean, 0, 255),
            ("min_chn_*", self.min, -_LARGEST_HALF, _LARGEST_HALF),
            ("var_reci_chn_*", self.var_reci, -_LARGEST_HALF, _LARGEST_HALF),
            ("*_padding_size", self.padding, 0, _LARGEST_SIDE),
        ):
            for value in values:
                if math.isnan(value) or not least <= value <= most:
                    raise ValueError(must_be(name, f"from {least} to {most}", value))


def image_shape(dims: Sequence[int], input_format: str) -> Sequence[int]:
    """Return the height, width and channels of a model's input."""
    if len(dims) != 4:
        raise ValueError(must_be("The shape of an input with AIPP", "of rank 4", list(dims)))
    return (*dims[2:], dims[1]) if input_format == "NCHW" else dims[1:]


def preprocess(
    steps: Sequence[Aipp], raw: NDArray[np.uint8], dims: Sequence[int], input_format: str
) -> NDArray[np.float16]:
    """Turn the bytes `raw` into a model's input of shape `dims`. Each image has its own steps."""
    model = image_shape(dims, input_format)
    source = (len(steps), *steps[0].source_shape(model))
    images = raw.reshape(-1)[: math.prod(source)].reshape(source)
    batch = np.stack([each.apply(image, model) for each, image in zip(steps, images, strict=True)])
    return batch.transpose(0, 3, 1, 2) if input_format == "NCHW" else batch
