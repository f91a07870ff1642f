"""Gives the libraries that scripts use beside TensorFlow the names they had in 1.15's day.

Each is amended when the script imports it. None is imported for this, and none is required.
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


def _amend_h5py(h5py: Any) -> None:
    h5py.Dataset.value = property(lambda dataset: dataset[()])

    def open_file(
        stock: Any, file: Any, name: Any, mode: str | None = None, *args: Any, **kw: Any
    ) -> None:
        """Without a mode, a new file was created."""
        is_new = isinstance(name, str) and not os.path.exists(name)
        stock(file, name, mode or ("a" if is_new else "r"), *args, **kw)

    patches.wrap(h5py.File, "__init__", open_file)


def _amend_scipy(scipy: Any) -> None:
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


def _amend_sparse_linalg(linalg: Any) -> None:
    solvers = {name: getattr(linalg, name) for name in ("eigs", "eigsh", "ArpackNoConvergence")}
    imports.provide(
        f"{linalg.__name__}.eigen", **solvers, lobpcg=linalg.lobpcg, svds=linalg.svds, __path__=[]
    )
    imports.provide(f"{linalg.__name__}.eigen.arpack", **solvers, svds=linalg.svds, __path__=[])


def _amend_sklearn_utils(utils: Any) -> None:
    def linear_assignment(costs: Any) -> Any:
        rows_and_columns = importlib.import_module("scipy.optimize").linear_sum_assignment(costs)
        return sys.modules["numpy"].transpose(rows_and_columns)

    imports.provide(f"{utils.__name__}.linear_assignment_", linear_assignment=linear_assignment)


def _amend_numpy(np: Any) -> None:
    from npu_bridge.compat.libraries import numpy_names

    numpy_names.restore()


_AMENDMENTS: dict[str, Callable[[Any], None]] = {
    "PIL.ImageDraw": imaging.amend_drawing,
    "PIL.ImageFont": imaging.amend_fonts,
    "h5py": _amend_h5py,
    "imageio": imaging.amend_imageio,
    "matplotlib.backends.backend_agg": imaging.amend_canvas,
    "matplotlib.cm": imaging.amend_color_maps,
    "numpy": _amend_numpy,
    "pandas": pandas_names.amend,
    "scipy": _amend_scipy,
    "scipy.sparse.linalg": _amend_sparse_linalg,
    "skimage.color": imaging.amend_color,
    "skimage.io": imaging.amend_io,
    "skimage.measure": imaging.amend_measure,
    "skimage.metrics": imaging.amend_metrics,
    "skimage.segmentation": imaging.amend_segmentation,
    "sklearn.utils": _amend_sklearn_utils,
    "yaml": arguments.amend_yaml,
}


def _amend(module: ModuleType) -> None:
    if "." in module.__name__ or hasattr(module, "__path__"):  # Not a script's own scipy.py.
        if amend := _AMENDMENTS.get(module.__name__):
            amend(module)
        imaging.accept_multichannel(module)
        renamed.restore(module)


@patch(
    When.LAUNCHED,
    "NumPy, SciPy, pandas, Pillow and other libraries; `*_pb2.py` files",
    "Have [their removed names](launcher.md#removed-names), once the script imports them",
)
def amend_on_import() -> None:
    imports.add_rule(protobuf_files.find_spec)
    imports.add_rule(packages.explain_missing)
    imports.alias("cv2.cv2", "cv2")
    imports.alias("scipy.misc.pilutil", f"{__name__}.scipy_images")
    renamed.find_files_made_private()
    for name in {*_AMENDMENTS, *imaging.MULTICHANNEL, *renamed.MODULES}:
        wrapt.register_post_import_hook(_amend, name)
