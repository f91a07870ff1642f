"""The errors for a name that is not provided: each gives the name and the page to read."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder
from types import ModuleType
from typing import NoReturn

_PACKAGES = ("tensorflow.", "keras.")
_V1_API = "tensorflow._api.v2.compat.v1"


def message(name: str) -> str:
    return f"npu_bridge does not provide {name}. See docs/compatibility.md for what it provides."


def attribute_error(module: str) -> Callable[[str], NoReturn]:
    """A ``__getattr__`` for the module that scripts know as `module`."""

    def __getattr__(name: str) -> NoReturn:
        raise AttributeError(message(f"{module}.{name}"))

    return __getattr__


class _LastFinder(MetaPathFinder):
    """Asked only when every other finder has failed."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> None:
        # importlib.util.find_spec only asks whether the module exists, and must get None.
        importing = sys._getframe(2).f_code.co_name == "_find_and_load_unlocked"
        if importing and fullname.startswith(_PACKAGES):
            # With a `name`, "from a import b" would put Python's own message in place of this.
            raise ModuleNotFoundError(message(fullname))


def install() -> None:
    sys.meta_path.append(_LastFinder())
    for name, module in list(sys.modules.items()):
        if name.startswith(_V1_API):
            plain = vars(module).get("_tfmw_wrapped_module", module)
            public_name = "tensorflow" + name.removeprefix(_V1_API)
            vars(plain).setdefault("__getattr__", attribute_error(public_name))
    vars(sys.modules["tensorflow"]).setdefault("__getattr__", attribute_error("tensorflow"))
