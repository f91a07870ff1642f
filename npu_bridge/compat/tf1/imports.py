"""Makes import statements find modules under the names that TensorFlow 1.15 gave them."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import PurePath
from types import FrameType, ModuleType

#: Gives the module that stands behind a dotted name, or None to leave the name to Python.
Resolver = Callable[[str], ModuleType | None]


class _AliasLoader(Loader):
    def __init__(self, target: ModuleType) -> None:
        self._target = target

    def exec_module(self, module: ModuleType) -> None:
        # Python hands out whatever is in sys.modules afterwards. Returning the target from
        # create_module instead would overwrite its __spec__.
        sys.modules[module.__name__] = self._target


class _AliasFinder(MetaPathFinder):
    def __init__(self) -> None:
        self.resolvers: dict[str, Resolver] = {}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package = fullname
        while package and package not in self.resolvers:
            package = package.rpartition(".")[0]
        module = self.resolvers[package](fullname) if package else None
        return None if module is None else ModuleSpec(fullname, _AliasLoader(module))


_finder = _AliasFinder()


def redirect(package: str, resolver: Resolver) -> None:
    """Let `resolver` answer imports of `package` and below. The longest package name wins."""
    _finder.resolvers[package] = resolver
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def alias(name: str, real: str) -> None:
    """Make the module `name`, and all below it, mean `real`, which is loaded on first use."""
    redirect(name, lambda asked: importlib.import_module(real + asked.removeprefix(name)))


def is_installed(path: str) -> bool:
    """Whether the file `path` belongs to an installed library, as opposed to a script."""
    return not {"site-packages", "dist-packages"}.isdisjoint(PurePath(path).parts)


def is_library(frame: FrameType) -> bool:
    """Whether `frame` runs the code of an installed library or of this package."""
    is_ours = frame.f_globals.get("__name__", "").startswith("npu_bridge.")
    return is_ours or is_installed(frame.f_code.co_filename)


def attribute_of_parent(name: str) -> ModuleType | None:
    """The resolver for which ``import a.b`` means the attribute ``b`` of ``a``."""
    parent, _, child = name.rpartition(".")
    found = getattr(sys.modules.get(parent), child, None)
    return found if isinstance(found, ModuleType) else None


def provide(name: str, **members: object) -> ModuleType:
    """Create the module `name`, whose parent is imported already."""
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members)
    parent, _, child = name.rpartition(".")
    setattr(sys.modules[parent], child, module)
    return module
