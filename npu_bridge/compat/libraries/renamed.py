"""Names and keywords that libraries have only moved, renamed or reordered since 2020."""

from __future__ import annotations

import functools
import importlib
import inspect
import operator
import pkgutil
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
    for old, place in _NAMES.get(name, {}).items():
        owner, member = _owner_of(module, old)
        if member not in vars(owner):
            setattr(owner, member, pkgutil.resolve_name(place))
    for old, new in _MODULES.get(name, {}).items():
        imports.alias(f"{name}.{old}", new)
        if name == "sklearn.externals":  # Scripts use these as attributes too.
            setattr(module, old, importlib.import_module(new))
    for path, keywords in _KEYWORDS.get(name, {}).items():
        owner, member = _owner_of(module, path)
        setattr(owner, member, _with_keywords(getattr(owner, member), keywords))
    for path, order in _POSITIONS.get(name, {}).items():
        owner, member = _owner_of(module, path)
        setattr(owner, member, _with_positions(getattr(owner, member), order.split()))


def _with_positions(function: Callable[..., Any], order: list[str]) -> Any:
    @functools.wraps(function)
    def accepting(*args: Any, **kwargs: Any) -> Any:
        if len(args) > len(order):
            return function(*args, **kwargs)
        bound = args[: order[0] == "self"]
        named = list(zip(order, args, strict=False))[len(bound) :]
        return function(*bound, **dict(named), **kwargs)

    return accepting


def _owner_of(module: Any, path: str) -> tuple[Any, str]:
    owner, _, member = path.rpartition(".")
    return (operator.attrgetter(owner)(module) if owner else module), member


def _with_keywords(function: Callable[..., Any], renamed: dict[str, str | None]) -> Any:
    current = inspect.signature(function).parameters
    renamed = {old: new for old, new in renamed.items() if old not in current}

    @functools.wraps(function)
    def accepting(*args: Any, **kwargs: Any) -> Any:
        pairs = ((renamed.get(keyword, keyword), value) for keyword, value in kwargs.items())
        return function(*args, **{keyword: value for keyword, value in pairs if keyword})

    return accepting
