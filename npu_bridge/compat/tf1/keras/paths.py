"""Shows the Keras of ``tf.keras`` under ``keras`` and ``tensorflow.python.keras`` too.

Today these are three libraries, each with its own session and classes. Scripts mix them freely,
and import from the files that Keras 2.2 had.
"""

from __future__ import annotations

import functools
import importlib
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import tf_keras
from tf_keras.api._v1 import keras as api

from npu_bridge.compat import imports
from npu_bridge.compat.installed import is_installed
from npu_bridge.compat.patches import When, patch
from npu_bridge.compat.tf1 import missing
from npu_bridge.compat.tf1.keras import names as keras_names
from npu_bridge.compat.tf1.keras import progress
from npu_bridge.compat.tf1.keras.arguments import StandaloneConv2D

_PRIVATE = "tensorflow.python.keras"
_SOURCE = "tf_keras.src"
_SOURCE_DIR = Path(tf_keras.__file__).with_name("src")
_OPTIMIZERS = ("adadelta", "adagrad", "adam", "adamax", "ftrl", "gradient_descent", "nadam")

#: An old path: the modules of tf_keras.src that hold its names now.
_MOVED = {
    "backend.common": "backend backend_config",
    "backend.tensorflow_backend": "backend",
    "engine": "engine.base_layer engine.input_layer engine.input_spec engine.training",
    "engine.network": "engine.functional",
    "engine.saving": "saving.legacy.hdf5_format",
    "engine.topology": "engine.base_layer engine.input_layer engine.input_spec engine.functional "
    "saving.legacy.hdf5_format",
    "engine.training_arrays": "engine.training_arrays_v1",
    "engine.training_generator": "engine.training_generator_v1",
    "engine.training_utils": "engine.training_utils engine.training_utils_v1",
    "layers.advanced_activations": "layers.activation",
    "layers.convolutional": "layers.convolutional layers.reshaping layers.pooling "
    "layers.convolutional.base_conv",
    "layers.convolutional_recurrent": "layers.rnn",
    "layers.core": "layers.core layers.reshaping layers.regularization",
    "layers.cudnn_recurrent": "layers.rnn",
    "layers.embeddings": "layers.core.embedding",
    "layers.legacy_rnn": "",
    "layers.legacy_rnn.rnn_cell_impl": "layers.rnn.legacy_cells layers.rnn.legacy_cell_wrappers",
    "layers.local": "layers.locally_connected",
    "layers.merge": "layers.merging layers.merging.base_merge",
    "layers.normalization": "layers.normalization.batch_normalization "
    "layers.normalization.layer_normalization",
    "layers.recurrent": "layers.rnn layers.rnn.rnn_utils",
    "layers.wrappers": "layers.rnn",
    "legacy_tf_layers.base": "legacy_tf_layers.base engine.input_spec",
    "objectives": "losses",
    "optimizer_v2": "",
    **{f"optimizer_v2.{name}": f"optimizers.legacy.{name}" for name in _OPTIMIZERS},
    "optimizer_v2.learning_rate_schedule": "optimizers.schedules.learning_rate_schedule",
    "optimizer_v2.legacy_learning_rate_decay": "optimizers.legacy_learning_rate_decay",
    "optimizer_v2.optimizer_v2": "optimizers.legacy.optimizer_v2",
    "optimizer_v2.rmsprop": "optimizers.legacy.rmsprop",
    "optimizers": "optimizers.optimizer_v1",
    "saving.hdf5_format": "saving.legacy.hdf5_format",
    "utils.generic_utils": "utils.generic_utils saving.legacy.serialization "
    "saving.object_registration",
    "utils.multi_gpu_utils": "",
}
#: The packages whose files had some of another package's public names.
_PUBLIC_NAMES = {"engine": ("layers", "models", "utils"), "objectives": ("losses",)}

#: The modules that differ between Keras 2.2 and ``tf.keras``: in ``Conv2D``, or in their models.
_STANDALONE = re.compile(
    r"(layers(\.convolutional)?)|models|engine(\.training|\.sequential)?|applications(\.\w+)?|"
)

_MODELS = ("Model", "Sequential", "load_model", "model_from_config", "model_from_json")

#: These re-export layers and cells of tensorflow.python.keras, so they must be reloaded.
_REEXPORTERS = (
    *(f"layers.{name}" for name in ("base", "convolutional", "core", "pooling", "layers")),
    "ops.rnn_cell_impl",
    "ops.rnn_cell",
)


class _KerasModule(ModuleType):
    """A module below ``keras``. It looks in the public API, its submodules, then the sources."""

    def __init__(self, path: str, is_standalone: bool) -> None:
        self.__is_standalone = is_standalone
        super().__init__(_join("keras", path))
        self.__path__: list[str] = []
        self.__spec__ = ModuleSpec(self.__name__, None, is_package=True)
        self.__key = path

    def __getattr__(self, name: str) -> Any:
        path = self.__key
        if name == "__all__":
            own = [public] if (public := _public(path)) else _sources(path)
            names = {name for module in own for name in dir(module) if name[0] != "_"}
            # A star import must not replace the script's tf with the one that tf-keras imports.
            return sorted(names - {"tf"})
        if name == "__version__" and not path:
            return api.__version__
        is_application = path.startswith("applications") and name[:1].isupper()
        if self.__is_standalone and (name in _MODELS or is_application):
            progress.record_standalone_user(sys._getframe(1))
        if not name.startswith("__"):
            for module in _public_modules(path):
                member = getattr(module, name, None)
                if self.__is_standalone and member is api.layers.Conv2D:
                    return StandaloneConv2D
                if self.__is_standalone and name == "ResNet50":
                    return _standalone_resnet50
                if member is not None and not isinstance(member, ModuleType):
                    return member
            if _exists(child := _join(path, name)):
                return _module(child, self.__is_standalone)
            for module in _sources(path):
                if hasattr(module, name):
                    return getattr(module, name)
        raise AttributeError(missing.message(f"{self.__name__}.{name}"))

    def __dir__(self) -> list[str]:
        return sorted({*self.__all__, *vars(self)})


_cached_module = functools.cache(_KerasModule)


def _module(path: str, is_standalone: bool = False) -> _KerasModule:
    return _cached_module(path, is_standalone and bool(_STANDALONE.fullmatch(path)))


def _standalone_resnet50(*args: Any, **kwargs: Any) -> Any:
    """Build Keras 2.2's ResNet50, whose weight files have other layer names than today's."""
    parts = {name: _module(name) for name in ("backend", "layers", "models", "utils")}
    return importlib.import_module("keras_applications.resnet50").ResNet50(*args, **parts | kwargs)


@patch(When.TENSORFLOW_1, "`keras`, `tensorflow.python.keras`", "Are `tf.keras`")
def install() -> None:
    for is_standalone in (False, True):
        keras_names.add_to_standalone(_module("", is_standalone))
    _replace_package(_PRIVATE)
    sys.modules["tensorflow.python"].keras = _module("")  # type: ignore[attr-defined]
    if not script_has_its_own_keras():
        _replace_package("keras")
    # tensorflow.python.layers.normalization looks for it under this name.
    imports.alias("tf_keras.legacy_tf_layers", f"{_SOURCE}.legacy_tf_layers")
    for name in _REEXPORTERS:
        if module := sys.modules.get(f"tensorflow.python.{name}"):
            importlib.reload(module)


def script_has_its_own_keras() -> bool:
    spec = PathFinder.find_spec("keras")
    return bool(spec and spec.origin and not is_installed(spec.origin))


def _replace_package(root: str) -> None:
    def resolve(name: str) -> ModuleType | None:
        path = name.removeprefix(root).lstrip(".")
        return _module(path, root == "keras") if _exists(path) else None

    # A module that only the old package has stays, because that package may still import it.
    for name in list(sys.modules):
        if (name == root or name.startswith(f"{root}.")) and resolve(name):
            del sys.modules[name]
    imports.redirect(root, resolve)


def _join(*parts: str) -> str:
    return ".".join(filter(None, parts))


def _exists(path: str) -> bool:
    return path in _MOVED or _public(path) is not None or _is_source(path)


def _is_source(path: str) -> bool:
    location = _SOURCE_DIR.joinpath(*path.split("."))
    return (location / "__init__.py").is_file() or location.with_suffix(".py").is_file()


def _public(path: str) -> ModuleType | None:
    found = api
    for name in filter(None, path.split(".")):
        found = getattr(found, name, None)
    return found if isinstance(found, ModuleType) else None


def _public_modules(path: str) -> list[ModuleType]:
    """Where `path` finds public names: ``layers.core`` has those of ``layers``, for one."""
    if public := _public(path):
        return [public]
    package = path.partition(".")[0]
    return [public for name in _PUBLIC_NAMES.get(package, (package,)) if (public := _public(name))]


def _sources(path: str) -> list[ModuleType]:
    names = _MOVED[path].split() if path in _MOVED else [path] * _is_source(path)
    return [importlib.import_module(_join(_SOURCE, name)) for name in names]
