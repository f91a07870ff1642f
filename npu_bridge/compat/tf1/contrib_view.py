"""The class of the modules below ``tensorflow.contrib``, which take their names from others."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from npu_bridge.compat.tf1 import contrib_names, missing

Source = ModuleType | str

# A star import must not rebind a script's own `tf` to compat.v1, which has no contrib.
_NOT_EXPORTED = {"SUBMODULES", "tf", "contrib_names", "attrgetter", "annotations"}
_NOT_EXPORTED |= {"Any", "Callable", "Iterable", "Sequence"}


class ContribModule(ModuleType):
    """Looks a name up in `sources`, then among its submodules, and last in `contrib_names`.

    It has the names listed there for its own path, and `inherited`, which maps more to theirs.
    """

    def __init__(self, name: str, sources: tuple[Source, ...], inherited: dict[str, str]) -> None:
        super().__init__(name)
        self.__path__: list[str] = []
        self.__sources = sources
        self.__children: dict[str, ContribModule] = {}
        self.__listed = inherited | dict.fromkeys(contrib_names.entries(name), name)

    def add_submodule(self, child: ContribModule) -> None:
        self.__children[child.__name__.rpartition(".")[2]] = child

    def __modules(self) -> Iterator[ModuleType]:
        for source in self.__sources:
            yield importlib.import_module(source) if isinstance(source, str) else source

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            provided = {name for module in self.__modules() for name in _public_names(module)}
            return sorted(provided | set(self.__listed))
        # Tools probe every loaded module for the likes of __file__, which must not load anything.
        if not name.startswith("__"):
            for module in self.__modules():
                if hasattr(module, name):
                    member = getattr(module, name)
                    # As in 1.15, the function arg_scope hides the submodule of that name.
                    is_module = isinstance(member, ModuleType)
                    return self.__children.get(name, member) if is_module else member
            if name in self.__children:
                return self.__children[name]
            if name in self.__listed:
                return contrib_names.member(self.__listed[name], name)
        raise AttributeError(missing.message(f"{self.__name__}.{name}"))

    def __dir__(self) -> list[str]:
        return sorted({*self.__all__, *self.__children})


def _public_names(module: ModuleType) -> list[str]:
    names = module.__all__ if hasattr(module, "__all__") else dir(module)
    return [name for name in names if name[0] != "_" and name not in _NOT_EXPORTED]
