"""The errors for a name that is not provided: each gives the name and the page to read."""

from __future__ import annotations

import functools
import itertools
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import NoReturn

from npu_bridge.compat import imports, sources, tf2
from npu_bridge.compat.patches import When, patch

#: Maps the packages that hold the 1.x API to the names that scripts use for them.
_API_PACKAGES = {
    "tensorflow._api.v2.compat.v1": "tensorflow",
    "tf_keras.api._v1.keras": "tensorflow.keras",
}


def message(name: str) -> str:
    if _is_only_in_version_2(name):
        return f"{name} is only in TensorFlow 2, and TensorFlow 1 is on. {sources.how_to_choose(2)}"
    return f"npu_bridge does not provide {name}. See docs/compatibility.md for what it provides."


def _is_only_in_version_2(name: str) -> bool:
    """Whether TensorFlow 2 has `name`, which is missing. No ``__getattr__`` is asked."""
    if tf2.is_enabled() or not name.startswith(("tensorflow.", "keras.")):
        return False
    parts = name.removeprefix("tensorflow.").split(".")
    root: object = sys.modules["tensorflow"].compat.v2
    member = functools.reduce(
        lambda owner, part: getattr(owner, "__dict__", {}).get(part), parts, root
    )
    return member is not None and not parts[-1].startswith("_")


def not_found(fullname: str) -> ModuleNotFoundError:
    """Return the error for a missing module, with the `name` that ``pydoc.locate`` checks."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    names = (f.f_code.co_name for f in frames if "importlib._bootstrap" in f.f_code.co_filename)
    # With a name, "from a import b" would put Python's own message in place of this.
    is_from = "_handle_fromlist" in itertools.takewhile("exec_module".__ne__, names)
    return ModuleNotFoundError(message(_public_name(fullname)), name=None if is_from else fullname)


def _attribute_error(module: str) -> Callable[[str], NoReturn]:
    """A ``__getattr__`` for the module that scripts know as `module`."""

    def __getattr__(name: str) -> NoReturn:
        raise AttributeError(message(f"{module}.{name}"))

    return __getattr__


def _public_name(module: str) -> str:
    for package, name in _API_PACKAGES.items():
        if module.startswith(package):
            return name + module.removeprefix(package)
    return module


def _explain_missing(fullname: str, path: imports.SearchPath) -> ModuleSpec | None:
    name = _public_name(fullname)
    if not name.startswith(("tensorflow.", "keras.")):
        return None
    spec = imports.found_by_python(fullname, path)
    if spec is None and imports.is_importing():
        raise not_found(fullname)
    return spec


@patch(
    When.TENSORFLOW_1, "TensorFlow's modules", "Say which name is not provided, if one is missing"
)
def install() -> None:
    imports.add_rule(_explain_missing)
    for name, module in list(sys.modules.items()):
        if name.startswith(tuple(_API_PACKAGES)):
            plain = vars(module).get("_tfmw_wrapped_module", module)
            vars(plain).setdefault("__getattr__", _attribute_error(_public_name(name)))
