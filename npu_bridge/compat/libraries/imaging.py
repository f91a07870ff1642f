"""What Pillow, imageio, scikit-image and Matplotlib had in 2020, and later releases dropped."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

from npu_bridge.compat import imports
from npu_bridge.compat.libraries import bindings

_EIGHT_BIT_FILES = (".bmp", ".gif", ".jpeg", ".jpg", ".png")
#: A package of scikit-image: its functions that took ``multichannel``.
MULTICHANNEL = {
    "skimage.exposure": "match_histograms",
    "skimage.feature": "hog",
    "skimage.filters": "difference_of_gaussians gaussian unsharp_mask",
    "skimage.metrics": "structural_similarity",
    "skimage.restoration": "denoise_bilateral denoise_nl_means denoise_tv_bregman "
    "denoise_tv_chambolle denoise_wavelet estimate_sigma",
    "skimage.segmentation": "felzenszwalb random_walker slic",
    "skimage.transform": "pyramid_expand pyramid_gaussian pyramid_laplacian pyramid_reduce rescale",
    "skimage.util": "montage",
}


def patch_fonts(fonts: Any) -> None:
    for kind in (fonts.FreeTypeFont, fonts.ImageFont):
        kind.getsize = lambda self, text, *args, **kwargs: self.getbbox(text)[2:]


def patch_drawing(drawing: Any) -> None:
    drawing.ImageDraw.textsize = lambda self, text, font=None, *args, **kwargs: self.textbbox(
        (0, 0), text, font, None, *args, **kwargs
    )[2:]


def patch_canvas(backend: Any) -> None:
    import numpy as np

    canvas = backend.FigureCanvasAgg
    canvas.tostring_rgb = lambda self: np.asarray(self.buffer_rgba())[..., :3].tobytes()
    canvas.set_window_title = lambda self, title: self.manager.set_window_title(title)


def patch_color_maps(cm: Any) -> None:
    def get_cmap(name: Any = None, lut: int | None = None) -> Any:
        return importlib.import_module("matplotlib.pyplot").get_cmap(name, lut)

    vars(cm).setdefault("get_cmap", get_cmap)


def patch_imageio(imageio: Any) -> None:
    def read(stock: Callable[..., Any], *args: Any, as_gray: bool = False, **kwargs: Any) -> Any:
        return stock(*args, **kwargs | ({"mode": "F"} if as_gray else {}))

    def write_frames(
        stock: Callable[..., Any], uri: Any, ims: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if "fps" in kwargs and str(uri).lower().endswith(".gif"):
            kwargs["duration"] = 1000 / kwargs.pop("fps")
        return stock(uri, [_storable(uri, frame) for frame in ims], *args, **kwargs)

    for name, ours in (("imread", read), ("imwrite", _write_image), ("mimwrite", write_frames)):
        bindings.wrap(imageio.v2, name, ours)
    imports.alias("imageio.core.functions", "imageio.v2")


def patch_io(io: Any) -> None:
    def save(stock: Callable[..., Any], fname: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
        return _write_image(stock, fname, arr, *args, **kwargs)

    bindings.wrap(io, "imsave", save)


def _write_image(stock: Callable[..., Any], uri: Any, im: Any, *args: Any, **kwargs: Any) -> Any:
    return stock(uri, _storable(uri, im), *args, **kwargs)


def _storable(uri: Any, image: Any) -> Any:
    """Convert an image as old imageio did: scale it to bytes, and drop a last axis of 1."""
    name = str(uri).lower()
    if not name.endswith(_EIGHT_BIT_FILES):
        return image
    pixels = sys.modules["numpy"].asarray(image)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if name.endswith(".png") and pixels.dtype == "uint16" and pixels.ndim == 2:
        return pixels
    return importlib.import_module("imageio.core").image_as_uint(pixels, bitdepth=8)


def patch_color(color: Any) -> None:
    def label2rgb(
        stock: Callable[..., Any], *args: Any, kind: str = "overlay", **kwargs: Any
    ) -> Any:
        """Use the old defaults: no background label, and an average for any unknown `kind`."""
        defaults = {"bg_label": -1} if len(args) < 5 else {}
        return stock(*args, kind=kind if kind == "overlay" else "avg", **defaults | kwargs)

    bindings.wrap(color, "label2rgb", label2rgb)


def patch_segmentation(segmentation: Any) -> None:
    def slic(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return stock(*args, **{"start_label": 0} | kwargs)

    bindings.wrap(segmentation, "slic", slic)


def patch_metrics(metrics: Any) -> None:
    def similarity(stock: Callable[..., Any], im1: Any, im2: Any, **options: Any) -> Any:
        if im1.dtype.kind == "f" and options.get("data_range") is None:
            options["data_range"] = 2  # Floats were taken to run from -1 to 1.
        return stock(im1, im2, **options)

    bindings.wrap(metrics, "structural_similarity", similarity)


def patch_measure(measure: Any) -> None:
    def metric(name: str, *old_positions: str) -> Callable[..., Any]:
        def compare(first: Any, second: Any, *args: Any, **kwargs: Any) -> Any:
            function = getattr(importlib.import_module("skimage.metrics"), name)
            return function(first, second, **dict(zip(old_positions, args, strict=False)), **kwargs)

        return compare

    metrics = {
        "compare_mse": metric("mean_squared_error"),
        "compare_nrmse": metric("normalized_root_mse", "normalization"),
        "compare_psnr": metric("peak_signal_noise_ratio", "data_range"),
        "compare_ssim": metric(
            "structural_similarity", "win_size", "gradient", "data_range", "multichannel"
        ),
    }
    vars(measure).update(metrics)
    for file in ("simple_metrics", "_structural_similarity"):
        imports.provide(f"{measure.__name__}.{file}", **metrics)


def accept_multichannel(package: Any) -> None:
    def call(
        stock: Callable[..., Any], *args: Any, multichannel: bool | None = None, **kwargs: Any
    ) -> Any:
        if multichannel is not None:
            kwargs.setdefault("channel_axis", -1 if multichannel else None)
        return stock(*args, **kwargs)

    for name in MULTICHANNEL.get(package.__name__, "").split():
        bindings.wrap(package, name, call)
