"""Shows the Keras of ``tf.keras`` under ``keras`` and ``tensorflow.python.keras`` too.

Today these are three libraries, each with its own session and classes. Scripts mix them freely,
and import from the files that Keras had up to 2.6.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import tf_keras

from npu_bridge.compat import imports
from npu_bridge.compat.installed import is_installed
from npu_bridge.compat.tf1 import missing

_PRIVATE = "tensorflow.python.keras"
_SOURCE = "tf_keras.src"
_SOURCE_DIR = Path(tf_keras.__file__).with_name("src")
_OPTIMIZERS = ("adadelta", "adagrad", "adam", "adamax", "ftrl", "gradient_descent", "nadam")

#: An old path: the modules of tf_keras.src that hold its names now.
MOVED = {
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

#: These re-export layers and cells of tensorflow.python.keras, so they must be reloaded.
_REEXPORTERS = (
    *(f"layers.{name}" for name in ("base", "convolutional", "core", "pooling", "layers")),
    "ops.rnn_cell_impl",
    "ops.rnn_cell",
)


class KerasModule(ModuleType):
    """A module below ``keras``. It looks in the public API, its submodules, then the sources."""

    #: A subclass gives the public API of its dialect, and may extend the table of old paths.
    _api: ClassVar[ModuleType]
    _moved: ClassVar[dict[str, str]] = MOVED

    def __init__(self, path: str) -> None:
        super().__init__(_join("keras", path))
        self.__path__: list[str] = []
        self.__spec__ = ModuleSpec(self.__name__, None, is_package=True)
        self._path = path

    @classmethod
    def _at(cls, path: str) -> KerasModule:
        """Return the one module of this kind at `path`."""
        return _modules.setdefault((cls, path), cls(path))

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            own = [public] if (public := self._public(self._path)) else self._sources()
            names = {name for module in own for name in dir(module) if name[0] != "_"}
            # A star import must not replace the script's tf with the one that tf-keras imports.
            return sorted(names - {"tf"})
        if name == "__version__" and not self._path:
            return self._api.__version__
        if not name.startswith("__"):
            for module in self._public_modules():
                member = getattr(module, name, None)
                if member is not None and not isinstance(member, ModuleType):
                    return member
            if self._exists(child := _join(self._path, name)):
                return self._at(child)
            for module in self._sources():
                if hasattr(module, name):
                    return getattr(module, name)
        raise AttributeError(missing.message(f"{self.__name__}.{name}"))

    def __dir__(self) -> list[str]:
        return sorted({*self.__all__, *vars(self)})

    @classmethod
    def _exists(cls, path: str) -> bool:
        return path in cls._moved or cls._public(path) is not None or _is_source(path)

    @classmethod
    def _public(cls, path: str) -> ModuleType | None:
        found: object = cls._api
        for name in filter(None, path.split(".")):
            found = getattr(found, name, None)
        return found if isinstance(found, ModuleType) else None

    def _public_modules(self) -> list[ModuleType]:
        """Return the modules with its public names: ``layers.core`` has those of ``layers``."""
        if public := self._public(self._path):
            return [public]
        package = self._path.partition(".")[0]
        return list(filter(None, map(self._public, _PUBLIC_NAMES.get(package, (package,)))))

    def _sources(self) -> list[ModuleType]:
        path = self._path
        names = self._moved[path].split() if path in self._moved else [path] * _is_source(path)
        return [importlib.import_module(_join(_SOURCE, name)) for name in names]


_modules: dict[tuple[type, str], KerasModule] = {}


def redirect(private: type[KerasModule], standalone: type[KerasModule]) -> None:
    """Serve ``tensorflow.python.keras`` and ``keras`` from modules of these two kinds."""
    _replace_package(_PRIVATE, private)
    sys.modules["tensorflow.python"].keras = private._at("")  # type: ignore[attr-defined]
    if not script_has_its_own_keras():
        _replace_package("keras", standalone)
    # tensorflow.python.layers.normalization looks for it under this name.
    imports.alias("tf_keras.legacy_tf_layers", f"{_SOURCE}.legacy_tf_layers")
    for name in _REEXPORTERS:
        if module := sys.modules.get(f"tensorflow.python.{name}"):
            importlib.reload(module)


def script_has_its_own_keras() -> bool:
    spec = PathFinder.find_spec("keras")
    return bool(spec and spec.origin and not is_installed(spec.origin))


def _replace_package(root: str, kind: type[KerasModule]) -> None:
    def resolve(name: str) -> ModuleType | None:
        path = name.removeprefix(root).lstrip(".")
        return kind._at(path) if kind._exists(path) else None

    # A module that only the old package has stays, because that package may still import it.
    for name in list(sys.modules):
        if (name == root or name.startswith(f"{root}.")) and resolve(name):
            del sys.modules[name]
    imports.redirect(root, resolve)


def _join(*parts: str) -> str:
    return ".".join(filter(None, parts))


def _is_source(path: str) -> bool:
    location = _SOURCE_DIR.joinpath(*path.split("."))
    return (location / "__init__.py").is_file() or location.with_suffix(".py").is_file()
