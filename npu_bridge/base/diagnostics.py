"""Warnings about a script, with the kind and remedy that ``npu-bridge check`` reports."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from npu_bridge import log

_REFUSED = "_npu_refuses_option"


class Kind(enum.Enum):
    """The kinds of diagnostic. Each value is the kind's name in a check's report."""

    OPTION = "option"
    OPTION_CONFLICT = "option-conflict"
    MISSING_FILE = "missing-file"
    CHIP = "chip"
    LOOP_SIZE = "loop-size"
    DEVICE_LOOP = "device-loop"
    STOCK_ESTIMATOR = "stock-estimator"
    MISSPELT_ENTRY = "misspelt-entry"


class Diagnostic(NamedTuple):
    kind: Kind
    message: str
    remedy: str
    #: The word in the user's code that it concerns.
    about: str | None

    def __str__(self) -> str:
        return self.message


def warn(
    kind: Kind, message: str, remedy: str = "Correct it, or remove it.", *, about: str | None = None
) -> None:
    log.warn_once(Diagnostic(kind, message, remedy, about))


@contextmanager
def checking_options() -> Iterator[None]:
    """Mark a `TypeError` or `ValueError` raised inside as a bad option, for `refuses_option`."""
    try:
        yield
    except (TypeError, ValueError) as error:
        setattr(error, _REFUSED, True)
        raise


def refuses_option(error: BaseException) -> bool:
    return hasattr(error, _REFUSED)
