"""Gives the libraries that scripts use beside TensorFlow the names they had in 1.15's day.

Each is amended when the script imports it. None is imported for this, and none is required.
"""

from __future__ import annotations

import importlib
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt

from npu_bridge.compat import imports
from npu_bridge.compat.libraries import arguments, pandas_names, protobuf_files
from npu_bridge.compat.patches import When, patch


def _amend_h5py(h5py: Any) -> None:
    h5py.Dataset.value = property(lambda dataset: dataset[()])


def _amend_pillow(image: Any) -> None:
    vars(image).update(ANTIALIAS=image.LANCZOS, CUBIC=image.BICUBIC, LINEAR=image.BILINEAR)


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


def _amend_ndimage(ndimage: Any) -> None:
    ndimage.imread = sys.modules["scipy.misc"].imread


def _amend_sparse_linalg(linalg: Any) -> None:
    solvers = {name: getattr(linalg, name) for name in ("eigs", "eigsh", "ArpackNoConvergence")}
    imports.provide(
        f"{linalg.__name__}.eigen", **solvers, lobpcg=linalg.lobpcg, svds=linalg.svds, __path__=[]
    )
    imports.provide(f"{linalg.__name__}.eigen.arpack", **solvers, svds=linalg.svds, __path__=[])


def _amend_sklearn_externals(externals: Any) -> None:
    for name in ("joblib", "six"):
        module = sys.modules[f"{externals.__name__}.{name}"] = importlib.import_module(name)
        setattr(externals, name, module)


def _amend_numpy(np: Any) -> None:
    from npu_bridge.compat.libraries import numpy_names

    numpy_names.restore()


_AMENDMENTS: dict[str, Callable[[Any], None]] = {
    "PIL.Image": _amend_pillow,
    "h5py": _amend_h5py,
    "numpy": _amend_numpy,
    "pandas": pandas_names.amend,
    "scipy": _amend_scipy,
    "scipy.ndimage": _amend_ndimage,
    "scipy.sparse.linalg": _amend_sparse_linalg,
    "sklearn.externals": _amend_sklearn_externals,
    "yaml": arguments.amend_yaml,
}


def _amend(module: ModuleType) -> None:
    if "." in module.__name__ or hasattr(module, "__path__"):  # Not a script's own scipy.py.
        _AMENDMENTS[module.__name__](module)


@patch(
    When.LAUNCHED,
    "NumPy, SciPy, pandas, Pillow, h5py, scikit-learn, PyYAML, `*_pb2.py` files",
    "Have [their removed names](launcher.md#removed-names), once the script imports them",
)
def amend_on_import() -> None:
    imports.add_rule(protobuf_files.find_spec)
    for name in _AMENDMENTS:
        wrapt.register_post_import_hook(_amend, name)
