"""A set of hyperparameters, each of which keeps the type of its first value."""

from __future__ import annotations

import json
from collections.abc import Mapping
from numbers import Integral, Number
from typing import Any

from npu_bridge.base.messages import show
from npu_bridge.compat.tf1 import missing
from npu_bridge.compat.tf1.contrib.training.assignments import parse_values


class HParams:
    """Hyperparameters as attributes. Plain assignment to one skips the check of its type."""

    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        if hparam_def:
            raise NotImplementedError(missing.message("HParams(hparam_def=...)"))
        # Scripts read this table: each name's element type, and whether it holds a list.
        self._hparam_types: dict[str, tuple[type, bool]] = {}
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"Hyperparameter name is reserved or in use: {name}")
        is_list = isinstance(value, list | tuple)
        if is_list and not value:
            raise ValueError(f"Hyperparameter {show(name)} needs an element to take its type from.")
        self._hparam_types[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        """Change a value. Raises KeyError for an unknown name, and ValueError for another type."""
        setattr(self, name, self._checked(name, value))

    def del_hparam(self, name: str) -> None:
        if hasattr(self, name):
            delattr(self, name)
            del self._hparam_types[name]

    def get(self, key: str, default: Any = None) -> Any:
        """The value of `key`, or `default`, which must suit its type if `key` exists."""
        if key not in self:
            return default
        if default is not None:
            self._checked(key, default)
        return getattr(self, key)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> HParams:
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def set_from_map(self, values_map: Mapping[str, Any]) -> HParams:
        return self.override_from_dict(values_map)

    def parse(self, values: str) -> HParams:
        """Override from text such as ``rate=0.1,sizes=[64,32]``."""
        types = {name: kind for name, (kind, _) in self._hparam_types.items()}
        return self.override_from_dict(parse_values(values, types))

    def parse_json(self, values_json: str) -> HParams:
        return self.override_from_dict(json.loads(values_json.removeprefix("\ufeff")))

    def to_json(
        self,
        indent: int | None = None,
        separators: tuple[str, str] | None = None,
        sort_keys: bool = False,
    ) -> str:
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def get_model_structure(self) -> Any:
        return self._model_structure

    def set_model_structure(self, model_structure: Any) -> None:
        self._model_structure = model_structure

    def __contains__(self, key: object) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"

    def _checked(self, name: str, value: Any) -> Any:
        kind, holds_list = self._hparam_types[name]
        if isinstance(value, list) != holds_list:
            wanted = "a list" if holds_list else "a single value"
            raise ValueError(f"Hyperparameter {show(name)} takes {wanted}, got {show(value)}.")
        if holds_list:
            return [_convert(name, kind, item) for item in value]
        return _convert(name, kind, value)


def _convert(name: str, kind: type, value: Any) -> Any:
    if kind in (type(None), type(value)):
        return value
    families: tuple[Any, ...] = (str | bytes, bool, Integral, Number)
    family = next((each for each in families if issubclass(kind, each)), object)
    if not isinstance(value, family) or isinstance(value, bool):
        raise ValueError(
            f"Hyperparameter {show(name)} must be of type {kind.__name__}, got {show(value)}."
        )
    return kind(value)
