"""What Pillow 7, scikit-image 0.16 and Matplotlib 3.1 had, and later releases dropped."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from npu_bridge.compat import imports


def amend_fonts(fonts: Any) -> None:
    for kind in (fonts.FreeTypeFont, fonts.ImageFont):
        kind.getsize = lambda self, text, *args, **kwargs: self.getbbox(text)[2:]


def amend_drawing(drawing: Any) -> None:
    drawing.ImageDraw.textsize = lambda self, text, font=None, *args, **kwargs: self.textbbox(
        (0, 0), text, font, None, *args, **kwargs
    )[2:]


def amend_canvas(backend: Any) -> None:
    import numpy as np

    canvas = backend.FigureCanvasAgg
    canvas.tostring_rgb = lambda self: np.asarray(self.buffer_rgba())[..., :3].tobytes()
    canvas.set_window_title = lambda self, title: self.manager.set_window_title(title)


def amend_transform(transform: Any) -> None:
    for name in ("rescale", "pyramid_expand", "pyramid_gaussian", "pyramid_reduce"):
        setattr(transform, name, _taking_multichannel(getattr(transform, name)))


def amend_metrics(metrics: Any) -> None:
    similarity = _taking_multichannel(metrics.structural_similarity)

    @functools.wraps(similarity)
    def structural_similarity(im1: Any, im2: Any, **options: Any) -> Any:
        if im1.dtype.kind == "f" and options.get("data_range") is None:
            options["data_range"] = 2  # Floats were taken to run from -1 to 1.
        return similarity(im1, im2, **options)

    metrics.structural_similarity = structural_similarity


def amend_measure(measure: Any) -> None:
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
    if f"{measure.__name__}.simple_metrics" not in sys.modules:
        imports.provide(f"{measure.__name__}.simple_metrics", **metrics)


def _taking_multichannel(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def accepting(*args: Any, multichannel: bool | None = None, **kwargs: Any) -> Any:
        return function(*args, **({"channel_axis": -1} if multichannel else {}) | kwargs)

    return accepting
