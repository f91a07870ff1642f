"""The one import hook, and the rules by which it finds modules under their names of 2020."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

SearchPath = Sequence[str] | None
#: Takes a finder's arguments, and returns a spec, or None to leave the name to the next rule.
Rule = Callable[[str, SearchPath], ModuleSpec | None]
#: Gives the module that stands behind a dotted name, or None to leave the name to Python.
Resolver = Callable[[str], ModuleType | None]


class _RuleFinder(MetaPathFinder):
    def __init__(self) -> None:
        self.rules: list[Rule] = []

    def find_spec(
        self, fullname: str, path: SearchPath, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for rule in self.rules:
            if spec := rule(fullname, path):
                return spec
        return None


class _AliasLoader(Loader):
    """Loads another module under this name, by putting that one in ``sys.modules``."""

    def __init__(self, load: Callable[[str], ModuleType]) -> None:
        self._load = load

    def exec_module(self, module: ModuleType) -> None:
        sys.modules.pop(module.__name__, None)
        real = sys.modules[module.__name__] = self._load(module.__name__)
        vars(module).update(vars(real))  # For a caller of importlib.util, who keeps this one.


_hook = _RuleFinder()
_resolvers: dict[str, Resolver] = {}


def add_rule(rule: Rule) -> None:
    """Add a rule to the import hook. Rules are tried in the order in which they were added."""
    if rule not in _hook.rules:
        _hook.rules.append(rule)
    if _hook not in sys.meta_path:
        sys.meta_path.insert(0, _hook)


def found_by_python(name: str, path: SearchPath) -> ModuleSpec | None:
    # An old copy of six adds a finder of the older protocol.
    finders = (each for each in sys.meta_path if each is not _hook and hasattr(each, "find_spec"))
    specs = (finder.find_spec(name, path, None) for finder in finders)
    return next(filter(None, specs), None)


def is_importing() -> bool:
    """Whether a rule was called by an import, and not by a ``find_spec`` that expects no error."""
    return sys._getframe(4).f_code.co_name == "_find_and_load_unlocked"


def before_first_import(matches: Callable[[str], bool], action: Callable[[str], None]) -> None:
    """Call `action` with the name of the first import that `matches`, ahead of that import."""
    is_waiting = True

    def load(name: str) -> ModuleType:
        nonlocal is_waiting
        if is_waiting:
            is_waiting = False
            try:
                action(name)
            except BaseException:
                is_waiting = True  # A script that catches this must not get TensorFlow 2 next.
                raise
        return importlib.import_module(name)

    def rule(name: str, path: SearchPath) -> ModuleSpec | None:
        if not (is_waiting and matches(name)):
            return None
        # The caller may only want to know where the package is, so the action waits for a load.
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _AliasLoader(load)
        return spec

    add_rule(rule)


def redirect(package: str, resolver: Resolver) -> None:
    """Let `resolver` answer imports of `package` and below. The longest package name wins."""
    _resolvers[package] = resolver
    add_rule(_redirected)


def _redirected(name: str, path: SearchPath) -> ModuleSpec | None:
    package = name
    while package and package not in _resolvers:
        package = package.rpartition(".")[0]
    module = _resolvers[package](name) if package else None
    return None if module is None else ModuleSpec(name, _AliasLoader(lambda _: module))


def alias(name: str, real: str) -> None:
    """Make the module `name`, and all below it, mean `real`, which is loaded on first use."""
    redirect(name, lambda asked: importlib.import_module(real + asked.removeprefix(name)))


def alias_if_missing(name: str, ours: str) -> None:
    """Make the module `name`, and all below it, mean `ours`, unless the real one is installed."""

    def rule(asked: str, path: SearchPath) -> ModuleSpec | None:
        if asked.partition(".")[0] != name:
            return None
        target = ours + asked.removeprefix(name)
        if asked == name:
            applies = not found_by_python(asked, path)
        else:
            applies = sys.modules[name].__name__ == ours and bool(importlib.util.find_spec(target))
        return (
            ModuleSpec(asked, _AliasLoader(lambda _: importlib.import_module(target)))
            if applies
            else None
        )

    add_rule(rule)


def attribute_of_parent(name: str) -> ModuleType | None:
    """Resolve ``import a.b`` to the attribute ``b`` of ``a``."""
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
