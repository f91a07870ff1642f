"""``tf.contrib``, loaded one module at a time, on first use.

``tensorflow.contrib.NAME`` shows the names of the module or package ``NAME`` in this folder, so
adding a file is all it takes. Files that start with an underscore are not shown.

Scripts also import from deep inside 1.15's source tree. A module lists those paths, relative to
itself, in ``SUBMODULES``. Each value says whose names the path shows: a module, the name of a
module to import on first use, or a tuple of these in which the first to have a name wins::

    SUBMODULES = {
        "python.ops.rnn_cell": __name__,  # tensorflow.contrib.rnn.python.ops.rnn_cell
        "python.ops.core_rnn_cell": (__name__, "some.other.module"),
    }

The packages on the way (``python``, ``python.ops``) need no entry. Every other module that 1.15 had
imports too, and shows what `contrib_names` has for it.
"""

from __future__ import annotations

import importlib
import pkgutil
import sys
from types import ModuleType

import tensorflow as tf

from npu_bridge.compat import imports
from npu_bridge.compat.patches import When, patch
from npu_bridge.compat.tf1 import contrib_names, examples, missing
from npu_bridge.compat.tf1.contrib_view import View

_ROOT = contrib_names.ROOT
_EXAMPLES = "tensorflow.examples"


@patch(When.TENSORFLOW_1, "`tf.contrib`, `tensorflow.examples`", "Exist")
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
    return {found.name for found in pkgutil.iter_modules(__path__) if found.name[0] != "_"}


def _module_names() -> list[str]:
    return sorted(_provided() | {path.split(".")[2] for path in contrib_names.modules()})


def _attribute(name: str) -> ModuleType:
    if name not in _module_names():
        raise AttributeError(missing.message(f"{_ROOT}.{name}"))
    path = f"{_ROOT}.{name}"
    if path not in sys.modules:
        is_provided = name in _provided()
        _publish(path, importlib.import_module(f"{__name__}.{name}") if is_provided else ())
    setattr(tf.contrib, name, sys.modules[path])
    return sys.modules[path]


def _publish(path: str, module: ModuleType | tuple[()]) -> None:
    """Put the whole tree in ``sys.modules``, where import statements look first."""
    top = View(path, module)
    views = {path: top}
    below = (name for name in contrib_names.modules() if name.startswith(f"{path}."))
    submodules = dict.fromkeys((name.removeprefix(f"{path}.") for name in below), ())
    for relative, sources in sorted((submodules | getattr(module, "SUBMODULES", {})).items()):
        view = top
        for part in relative.split("."):
            name = f"{view.__name__}.{part}"
            if name not in views:
                views[name] = View(name, sources if name == f"{path}.{relative}" else ())
                view.adopt(views[name])
            view = views[name]
    sys.modules.update(views)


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
