"""``tf.contrib``, loaded one module at a time, on first use.

``tensorflow.contrib.NAME`` shows the names of the module or package ``NAME`` in this folder, so
adding a file is all it takes. `contrib_names` supplies the rest of 1.15's names, among them those
that are mere aliases of the core API. A star import binds these, and the file's ``__all__``.

Scripts also import from deep inside 1.15's source tree. A module lists those paths, relative to
itself, in ``SUBMODULES``. Each value says whose names the path shows: a module, the name of a
module to import on first use, or a tuple of these in which the first to have a name wins::

    SUBMODULES = {
        "python.ops.rnn_cell": __name__,  # tensorflow.contrib.rnn.python.ops.rnn_cell
        "python.ops.core_rnn_cell": (__name__, "some.other.module"),
        "python.layers.*": "tf_slim.layers.*",  # Each that 1.15 had, if tf_slim has it too.
    }

The packages on the way (``python``, ``python.ops``) need no entry. Every other module that 1.15 had
imports too, and shows what `contrib_names` has for it.
"""

from __future__ import annotations

import importlib.util
import pkgutil
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import tensorflow as tf

from npu_bridge.compat import imports
from npu_bridge.compat.patches import When, patch
from npu_bridge.compat.tf1 import contrib_names, examples, missing
from npu_bridge.compat.tf1.contrib_view import ContribModule

_ROOT = contrib_names.ROOT
_EXAMPLES = "tensorflow.examples"


@patch(When.TENSORFLOW_1, "`tf.contrib`, `tensorflow.examples`", "Can be imported, as in 1.15")
def install() -> None:
    tf.contrib = imports.provide(
        _ROOT,
        __path__=[],
        __getattr__=_attribute,
        __dir__=_module_names,
        _warning=None,  # 1.15's notice of deprecation, which scripts clear.
    )
    imports.redirect(_ROOT, _resolve)
    imports.redirect(_EXAMPLES, _resolve_examples)


def _provided() -> set[str]:
    return {found.name for found in pkgutil.iter_modules(__path__)}


def _module_names() -> list[str]:
    return sorted(_provided() | {path.split(".")[2] for path in contrib_names.modules()})


def _attribute(name: str) -> ModuleType:
    if name not in _module_names():
        raise AttributeError(missing.message(f"{_ROOT}.{name}"))
    path = f"{_ROOT}.{name}"
    if path not in sys.modules:
        is_provided = name in _provided()
        _publish(path, importlib.import_module(f"{__name__}.{name}") if is_provided else None)
    setattr(tf.contrib, name, sys.modules[path])
    return sys.modules[path]


def _publish(path: str, ours: ModuleType | None) -> None:
    """Put `path` and all its submodules in ``sys.modules``, where import statements look first."""
    top = ContribModule(path, (ours,) if ours else (), {})
    listed = contrib_names.entries(path).items()
    provided = {name: path for name, rest in listed if rest[:1] == "=" or hasattr(ours, name)}
    modules = {path: top}
    for relative, given in sorted(dict(_submodules(path, ours)).items()):
        sources = given if isinstance(given, tuple) else (given,)
        parent = top
        for part in relative.split("."):
            name = f"{parent.__name__}.{part}"
            if name not in modules:
                shown = sources if name == f"{path}.{relative}" else ()
                shows_top = ours is not None and ours.__name__ in shown
                modules[name] = ContribModule(name, shown, provided if shows_top else {})
                parent.add_submodule(modules[name])
            parent = modules[name]
    sys.modules.update(modules)


def _submodules(path: str, ours: ModuleType | None) -> Iterator[tuple[str, Any]]:
    """Yield each path below `path` with its sources. A later pair overrides an earlier one."""
    yield from ((relative, ()) for relative in _below(f"{path}."))
    for pattern, sources in getattr(ours, "SUBMODULES", {}).items():
        if not pattern.endswith("*"):
            yield pattern, sources
            continue
        for rest in _below(f"{path}.{pattern[:-1]}"):
            source = sources.replace("*", rest)
            if source in sys.modules or importlib.util.find_spec(source):
                yield pattern.replace("*", rest), source


def _below(prefix: str) -> list[str]:
    return [name[len(prefix) :] for name in contrib_names.modules() if name.startswith(prefix)]


def _resolve(name: str) -> ModuleType:
    module = imports.attribute_of_parent(name)
    if module is None:
        raise missing.not_found(name)
    return module


def _resolve_examples(name: str) -> ModuleType:
    if name != _EXAMPLES:
        return _resolve(name)
    _publish(name, examples)
    return sys.modules[name]
