"""The image functions that ``scipy.misc`` had until SciPy 1.2. As then, they need Pillow."""

from __future__ import annotations

import importlib
import numbers
from typing import Any

import numpy as np

from npu_bridge.base.messages import show

__all__ = ["bytescale", "fromimage", "imread", "imresize", "imrotate", "imsave", "toimage"]

#: The values are Pillow's.
_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "cubic": 3}
_COLOUR_MODES = {3: ("RGB", "YCbCr"), 4: ("RGBA", "CMYK")}


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> Any:
    with _pillow().open(name) as image:
        return fromimage(image, flatten, mode)


def imsave(name: Any, arr: Any, format: str | None = None) -> None:
    toimage(arr, channel_axis=2).save(name, format)


def imresize(arr: Any, size: Any, interp: str = "bilinear", mode: str | None = None) -> Any:
    """Resize by a percentage (an integer `size`), by a factor (a float), or to (height, width)."""
    image = toimage(arr, mode=mode)
    if isinstance(size, numbers.Real):
        factor = float(size) / 100 if isinstance(size, numbers.Integral) else float(size)
        size = (image.height * factor, image.width * factor)
    return fromimage(image.resize((int(size[1]), int(size[0])), _filter(interp)))


def imrotate(arr: Any, angle: float, interp: str = "bilinear") -> Any:
    return fromimage(toimage(arr).rotate(angle, _filter(interp)))


def bytescale(
    data: Any, cmin: float | None = None, cmax: float | None = None, high: int = 255, low: int = 0
) -> Any:
    """Stretch `cmin`..`cmax`, by default the data's range, over `low`..`high`. Bytes stay."""
    data = np.asarray(data)
    if data.dtype == np.uint8:
        return data
    if not 0 <= low <= high <= 255:
        raise ValueError(f"low and high must be in order within 0..255. Received: {low}, {high}")
    return (_stretch(data, cmin, cmax, high, low).clip(low, high) + 0.5).astype(np.uint8)


def fromimage(im: Any, flatten: bool = False, mode: str | None = None) -> Any:
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    if mode not in (None, im.mode):
        im = im.convert(mode)
    if flatten or im.mode == "1":
        im = im.convert("F" if flatten else "L")
    return np.array(im)


def toimage(
    arr: Any,
    high: int = 255,
    low: int = 0,
    cmin: float | None = None,
    cmax: float | None = None,
    pal: Any = None,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Any:
    """Make a Pillow image. Except in the modes "F", "I" and "1", it holds ``bytescale(arr)``."""
    data = np.asarray(arr)
    if np.iscomplexobj(data) or data.ndim not in (2, 3):
        raise ValueError(f"arr must be real, with 2 or 3 axes. Received: {data.dtype}{data.shape}")
    if data.ndim == 3:
        return _colour_image(bytescale(data, cmin, cmax, high, low), mode, channel_axis)
    if mode == "F":
        return _pillow().fromarray(data.astype(np.float32))
    if mode == "I":
        return _pillow().fromarray(_stretch(data, cmin, cmax, high, low).astype(np.int32))
    if mode == "1":
        return _pillow().fromarray(data > high)
    if mode not in (None, "L", "P"):
        raise ValueError(
            f"mode must be L, P, F, I or 1 for an array of 2 axes. Received: {show(mode)}"
        )
    image = _pillow().fromarray(bytescale(data, cmin, cmax, high, low))
    if pal is None and mode == "P":
        pal = np.arange(256).repeat(3)
    if pal is not None:
        image.putpalette(np.asarray(pal, np.uint8).tobytes())
    return image


def _colour_image(data: Any, mode: str | None, axis: int | None) -> Any:
    if axis is None:
        axis = next((data.shape.index(n) for n in _COLOUR_MODES if n in data.shape), 2)
    data = np.moveaxis(data, axis, 2)
    height, width, channels = data.shape
    if channels not in _COLOUR_MODES:
        raise ValueError(f"arr must have 3 or 4 channels. Received: {channels}")
    modes = _COLOUR_MODES[channels]
    if mode not in (None, *modes):
        raise ValueError(
            f"mode must be one of {modes} for {channels} channels. Received: {show(mode)}"
        )
    return _pillow().frombytes(mode or modes[0], (width, height), data.tobytes())


def _stretch(data: Any, cmin: float | None, cmax: float | None, high: int, low: int) -> Any:
    if data.dtype.kind != "f":  # The range of an integer type may not fit that type.
        data = data.astype(float)
    cmin = float(data.min() if cmin is None else cmin)
    cmax = float(data.max() if cmax is None else cmax)
    if cmax < cmin:
        raise ValueError(f"cmax must be at least cmin, which is {cmin}. Received: {cmax}")
    return (data - cmin) * ((high - low) / (cmax - cmin or 1)) + low


def _filter(interp: str) -> int:
    if interp not in _FILTERS:
        raise ValueError(f"interp must be one of {', '.join(_FILTERS)}. Received: {show(interp)}")
    return _FILTERS[interp]


def _pillow() -> Any:
    return importlib.import_module("PIL.Image")
