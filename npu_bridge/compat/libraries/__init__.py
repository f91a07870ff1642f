"""Gives the libraries that scripts use beside TensorFlow the names they had in 1.15's day.

Each is patched when the script imports it. None is imported for this, and none is required.
"""

from __future__ import annotations

import importlib
import os
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt

from npu_bridge.compat import imports, patches
from npu_bridge.compat.libraries import (
    arguments,
    imaging,
    packages,
    pandas_names,
    protobuf_files,
    renamed,
)
from npu_bridge.compat.patches import When, patch


def _patch_h5py(h5py: Any) -> None:
    h5py.Dataset.value = property(lambda dataset: dataset[()])

    def open_file(
        stock: Any, file: Any, name: Any, mode: str | None = None, *args: Any, **kw: Any
    ) -> None:
        """Open the file, and create it if it is new and no mode is given, as h5py 2 did."""
        is_new = isinstance(name, str) and not os.path.exists(name)
        stock(file, name, mode or ("a" if is_new else "r"), *args, **kw)

    patches.wrap(h5py.File, "__init__", open_file)


def _patch_scipy(scipy: Any) -> None:
    from npu_bridge.compat.libraries import scipy_images

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            misc = importlib.import_module("scipy.misc")
    except ModuleNotFoundError:
        misc = imports.provide("scipy.misc", __path__=[])
    vars(misc).update({name: getattr(scipy_images, name) for name in scipy_images.__all__})
    current = vars(misc).get("__getattr__")

    def __getattr__(name: str) -> Any:
        if name in ("comb", "factorial", "factorial2", "factorialk", "logsumexp"):
            return getattr(importlib.import_module("scipy.special"), name)
        if current is None:
            raise AttributeError(f"module 'scipy.misc' has no attribute {name!r}")
        return current(name)

    vars(misc)["__getattr__"] = __getattr__


def _patch_sparse_linalg(linalg: Any) -> None:
    solvers = {name: getattr(linalg, name) for name in ("eigs", "eigsh", "ArpackNoConvergence")}
    imports.provide(
        f"{linalg.__name__}.eigen", **solvers, lobpcg=linalg.lobpcg, svds=linalg.svds, __path__=[]
    )
    imports.provide(f"{linalg.__name__}.eigen.arpack", **solvers, svds=linalg.svds, __path__=[])


def _patch_sklearn_utils(utils: Any) -> None:
    def linear_assignment(costs: Any) -> Any:
        rows_and_columns = importlib.import_module("scipy.optimize").linear_sum_assignment(costs)
        return sys.modules["numpy"].transpose(rows_and_columns)

    imports.provide(f"{utils.__name__}.linear_assignment_", linear_assignment=linear_assignment)


def _patch_numpy(np: Any) -> None:
    from npu_bridge.compat.libraries import numpy_names

    numpy_names.restore()


_PATCHES: dict[str, Callable[[Any], None]] = {
    "PIL.ImageDraw": imaging.patch_drawing,
    "PIL.ImageFont": imaging.patch_fonts,
    "absl.flags": arguments.patch_flags,
    "h5py": _patch_h5py,
    "imageio": imaging.patch_imageio,
    "matplotlib.backends.backend_agg": imaging.patch_canvas,
    "matplotlib.cm": imaging.patch_color_maps,
    "numpy": _patch_numpy,
    "pandas": pandas_names.restore,
    "scipy": _patch_scipy,
    "scipy.sparse.linalg": _patch_sparse_linalg,
    "skimage.color": imaging.patch_color,
    "skimage.io": imaging.patch_io,
    "skimage.measure": imaging.patch_measure,
    "skimage.metrics": imaging.patch_metrics,
    "skimage.segmentation": imaging.patch_segmentation,
    "sklearn.utils": _patch_sklearn_utils,
    "yaml": arguments.patch_yaml,
}


def _patch_module(module: ModuleType) -> None:
    if "." in module.__name__ or hasattr(module, "__path__"):  # Not a script's own scipy.py.
        if apply := _PATCHES.get(module.__name__):
            apply(module)
        imaging.accept_multichannel(module)
        renamed.restore(module)


@patch(
    When.LAUNCHED,
    "NumPy, SciPy, pandas, Pillow and other libraries; `*_pb2.py` files",
    "Have [their removed names](launcher.md#removed-names), once the script imports them",
)
def patch_on_import() -> None:
    imports.add_rule(protobuf_files.find_spec)
    imports.add_rule(packages.explain_missing)
    imports.alias("cv2.cv2", "cv2")
    imports.alias("scipy.misc.pilutil", f"{__name__}.scipy_images")
    renamed.find_files_made_private()
    for name in {*_PATCHES, *imaging.MULTICHANNEL, *renamed.MODULES}:
        wrapt.register_post_import_hook(_patch_module, name)
