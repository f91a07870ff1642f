"""The record that declares one option: its default, its rule, its meaning and its status."""

from __future__ import annotations

import dataclasses
import enum
import functools
from typing import Any

from npu_bridge.base.diagnostics import checking_options
from npu_bridge.options.rules import ValueRule


class OptionStatus(enum.Enum):
    EMULATED = "emulated"
    NO_EFFECT = "no effect on a CPU"


@dataclasses.dataclass(frozen=True)
class Declaration:
    default: Any
    rule: ValueRule
    meaning: str
    status: OptionStatus
    only_with: tuple[str, ...]
    """The switches of its feature. When all of them are off, the option has its default."""
    nullable: bool
    """Whether None and empty text, which is what an unset flag holds, stand for the default."""

    @checking_options()
    def check(self, name: str, value: object) -> Any:
        is_blank = value is None or (isinstance(value, str | bytes) and not value)
        if is_blank and self.nullable:
            return self.default
        return self.rule.check(name, value)


def option(
    default: Any,
    rule: ValueRule,
    meaning: str,
    *,
    status: OptionStatus = OptionStatus.NO_EFFECT,
    only_with: tuple[str, ...] = (),
    nullable: bool = True,
) -> Any:
    """Declare a dataclass field that is an option."""
    declaration = Declaration(default, rule, meaning, status, only_with, nullable)
    return dataclasses.field(default=default, metadata={Declaration: declaration})


#: Declare an option that has an effect here.
emulated = functools.partial(option, status=OptionStatus.EMULATED)


def declarations(table: type[Any]) -> dict[str, Declaration]:
    return {field.name: field.metadata[Declaration] for field in dataclasses.fields(table)}
