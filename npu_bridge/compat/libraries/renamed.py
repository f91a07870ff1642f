"""Names and keywords that libraries have only moved or renamed since 2020."""

from __future__ import annotations

import functools
import importlib
import inspect
import operator
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from npu_bridge.compat import imports

#: A module: {its old name: where that is today}. A dotted old name is a class's member.
_NAMES = {
    "PIL.Image": {
        "ANTIALIAS": "PIL.Image:LANCZOS",
        "CUBIC": "PIL.Image:BICUBIC",
        "LINEAR": "PIL.Image:BILINEAR",
    },
    "matplotlib.pyplot": {"cm.get_cmap": "matplotlib.pyplot:get_cmap"},
    "networkx": {
        "from_numpy_matrix": "networkx:from_numpy_array",
        "from_scipy_sparse_matrix": "networkx:from_scipy_sparse_array",
    },
    "scipy": {"interp": "numpy:interp", "random": "numpy:random"},
    "scipy.integrate": {
        "cumtrapz": "scipy.integrate:cumulative_trapezoid",
        "simps": "scipy.integrate:simpson",
        "trapz": "scipy.integrate:trapezoid",
    },
    "scipy.ndimage": {"imread": "scipy.misc:imread"},
    "scipy.signal": {
        **{
            name: f"scipy.signal.windows:{name}"
            for name in ("blackman", "gaussian", "hamming", "hann", "kaiser")
        },
        "hanning": "scipy.signal.windows:hann",
    },
    "skimage.color": {"rgb2grey": "skimage.color:rgb2gray", "grey2rgb": "skimage.color:gray2rgb"},
}
#: A package: {a module that it had: the one that has its names today}.
_MODULES = {
    "cv2": {"cv2": "cv2"},
    "sklearn": {
        "cross_validation": "sklearn.model_selection",
        "grid_search": "sklearn.model_selection",
    },
    "sklearn.datasets": {"base": "sklearn.datasets._base", "samples_generator": "sklearn.datasets"},
    "sklearn.externals": {"joblib": "joblib", "six": "six"},
}
#: A module: {a function: {its old keyword: today's, or None if it changed no result}}.
_KEYWORDS: dict[str, dict[str, dict[str, str | None]]] = {
    "skimage.morphology": {
        name: {"selem": "footprint"} for name in ("closing", "dilation", "erosion", "opening")
    },
    "sklearn.cluster": {"KMeans.__init__": {"n_jobs": None, "precompute_distances": None}},
    "sklearn.manifold": {"TSNE.__init__": {"n_iter": "max_iter"}},
    "sklearn.preprocessing": {"OneHotEncoder.__init__": {"sparse": "sparse_output"}},
}
MODULES = {*_NAMES, *_MODULES, *_KEYWORDS}


def restore(module: Any) -> None:
    name = module.__name__
    for old, place in _NAMES.get(name, {}).items():
        owner, member = _owner_of(module, old)
        if member not in vars(owner):
            setattr(owner, member, pkgutil.resolve_name(place))
    for old, new in _MODULES.get(name, {}).items():
        imports.alias(f"{name}.{old}", new)
        if new in sys.modules or name == "sklearn.externals":  # Scripts use it as an attribute.
            setattr(module, old, importlib.import_module(new))
    for path, keywords in _KEYWORDS.get(name, {}).items():
        owner, member = _owner_of(module, path)
        setattr(owner, member, with_keywords(getattr(owner, member), keywords))


def _owner_of(module: Any, path: str) -> tuple[Any, str]:
    owner, _, member = path.rpartition(".")
    return (operator.attrgetter(owner)(module) if owner else module), member


def with_keywords(function: Callable[..., Any], renamed: dict[str, str | None]) -> Any:
    current = inspect.signature(function).parameters
    renamed = {old: new for old, new in renamed.items() if old not in current}

    @functools.wraps(function)
    def accepting(*args: Any, **kwargs: Any) -> Any:
        pairs = ((renamed.get(keyword, keyword), value) for keyword, value in kwargs.items())
        return function(*args, **{keyword: value for keyword, value in pairs if keyword})

    return accepting
