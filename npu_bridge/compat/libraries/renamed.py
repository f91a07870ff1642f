"""Names and keywords that libraries have only moved, renamed or reordered since 2020."""

from __future__ import annotations

import functools
import importlib
import inspect
import operator
import pkgutil
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from npu_bridge.compat import imports
from npu_bridge.compat.libraries import bindings

#: A module: {its old name: where that is today}.
_NAMES = {
    "PIL.Image": {
        "ANTIALIAS": "PIL.Image:LANCZOS",
        "CUBIC": "PIL.Image:BICUBIC",
        "LINEAR": "PIL.Image:BILINEAR",
    },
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
    "pandas.util": {"testing": "pandas.testing"},
    "sklearn": {
        "cross_validation": "sklearn.model_selection",
        "grid_search": "sklearn.model_selection",
    },
    "sklearn.datasets": {"samples_generator": "sklearn.datasets"},
    "sklearn.externals": {"joblib": "joblib", "six": "six"},
}
#: A module: {a function: {its old keyword: today's, or None if it changed no result}}.
_KEYWORDS: dict[str, dict[str, dict[str, str | None]]] = {
    "matplotlib.axes": {"Axes.grid": {"b": "visible"}, "Axes.hist": {"normed": "density"}},
    "skimage.filters": {"median": {"selem": "footprint"}},
    "skimage.morphology": {
        kind + name: {"selem": "footprint"}
        for kind in ("", "binary_")
        for name in ("closing", "dilation", "erosion", "opening")
    },
    "sklearn.cluster": {"KMeans.__init__": {"n_jobs": None, "precompute_distances": None}},
    "sklearn.manifold": {"TSNE.__init__": {"n_iter": "max_iter"}},
    "sklearn.preprocessing": {"OneHotEncoder.__init__": {"sparse": "sparse_output"}},
}
#: A module: {a function: the old order of its parameters, most of which now need their names}.
_POSITIONS = {
    "librosa.core.audio": {
        "load": "path sr mono offset duration",
        "resample": "y orig_sr target_sr res_type",
    },
    "librosa.core.spectrum": {
        "istft": "stft_matrix hop_length win_length window",
        "stft": "y n_fft hop_length win_length window",
    },
    "librosa.feature.spectral": {"melspectrogram": "y sr S n_fft", "mfcc": "y sr S n_mfcc"},
    "librosa.filters": {"mel": "sr n_fft n_mels fmin fmax"},
    "pandas": {"DataFrame.drop": "self labels axis", "concat": "objs axis join"},
    "sklearn.cluster": {"KMeans.__init__": "self n_clusters init"},
    "sklearn.metrics": {
        "classification_report": "y_true y_pred labels target_names",
        "confusion_matrix": "y_true y_pred labels",
        "roc_curve": "y_true y_score pos_label",
    },
    "sklearn.model_selection": {
        f"{name}.__init__": "self n_splits shuffle random_state"
        for name in ("KFold", "StratifiedKFold")
    },
    "sklearn.utils.class_weight": {"compute_class_weight": "class_weight classes y"},
}
MODULES = {*_NAMES, *_MODULES, *_KEYWORDS, *_POSITIONS}


def restore(module: Any) -> None:
    name = module.__name__
    for old, path in _NAMES.get(name, {}).items():
        bindings.add_name(module, old, pkgutil.resolve_name(path))
    for old, new in _MODULES.get(name, {}).items():
        imports.alias(f"{name}.{old}", new)
        if name == "sklearn.externals":  # Scripts use these as attributes too.
            setattr(module, old, importlib.import_module(new))
    for path, keywords in _KEYWORDS.get(name, {}).items():
        owner, member = _owner_of(module, path)
        current = inspect.signature(getattr(owner, member)).parameters
        gone = {old: new for old, new in keywords.items() if old not in current}
        bindings.wrap(owner, member, bindings.renaming(gone))
    for path, order in _POSITIONS.get(name, {}).items():
        bindings.wrap(*_owner_of(module, path), _naming_positions(order.split()))


def find_files_made_private() -> None:
    """Let now private modules, such as ``numpy.lib.function_base``, import by their old names."""
    for package, pattern in (("sklearn", "{}._{}"), ("numpy.lib", "{}._{}_impl")):
        imports.redirect(package, functools.partial(_private_file, pattern))


def _private_file(pattern: str, name: str) -> ModuleType | None:
    parent, _, child = name.rpartition(".")
    path, private = getattr(sys.modules.get(parent), "__path__", []), pattern.format(parent, child)
    has_moved = not PathFinder.find_spec(name, path) and PathFinder.find_spec(private, path)
    return importlib.import_module(private) if has_moved else None


def _naming_positions(order: list[str]) -> bindings.Wrapper:
    def accepting(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if len(args) > len(order):
            return function(*args, **kwargs)
        bound = args[: order[0] == "self"]
        named = list(zip(order, args, strict=False))[len(bound) :]
        return function(*bound, **dict(named), **kwargs)

    return accepting


def _owner_of(module: Any, path: str) -> tuple[Any, str]:
    owner, _, member = path.rpartition(".")
    return (operator.attrgetter(owner)(module) if owner else module), member
