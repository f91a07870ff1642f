"""Gives the libraries that scripts use beside TensorFlow the names they had in 1.15's day.

Each is amended when the script imports it. None is imported for this, and none is required.
"""

from __future__ import annotations

import importlib
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from npu_bridge.compat.libraries import arguments
from npu_bridge.compat.libraries import pandas_names
from npu_bridge.compat.libraries import protobuf_files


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
        misc = _provide("scipy.misc")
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
    _provide(f"{linalg.__name__}.eigen", **solvers, lobpcg=linalg.lobpcg, svds=linalg.svds)
    _provide(f"{linalg.__name__}.eigen.arpack", **solvers, svds=linalg.svds)


def _amend_sklearn_externals(externals: Any) -> None:
    for name in ("joblib", "six"):
        module = sys.modules[f"{externals.__name__}.{name}"] = importlib.import_module(name)
        setattr(externals, name, module)


_AMENDMENTS: dict[str, Callable[[Any], None]] = {
    "PIL.Image": _amend_pillow,
    "h5py": _amend_h5py,
    "pandas": pandas_names.amend,
    "scipy": _amend_scipy,
    "scipy.ndimage": _amend_ndimage,
    "scipy.sparse.linalg": _amend_sparse_linalg,
    "sklearn.externals": _amend_sklearn_externals,
    "yaml": arguments.amend_yaml,
}


class _AmendingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _AMENDMENTS[self.name](module)


class Finder:
    """For ``sys.meta_path``."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.endswith("_pb2"):
            return protobuf_files.find_spec(fullname, path)
        spec = PathFinder.find_spec(fullname, path) if fullname in _AMENDMENTS else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        if "." not in fullname and not spec.submodule_search_locations:
            return None  # A script's own file, such as scipy.py.
        spec.loader = _AmendingLoader(fullname, spec.loader.path)
        return spec


def _provide(name: str, **members: object) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __path__=[])
    parent, _, child = name.rpartition(".")
    setattr(sys.modules[parent], child, module)
    return module
