"""The findings that come from the package's diagnostics, and from exceptions."""

from __future__ import annotations

import re
import traceback

from npu_bridge.base import diagnostics
from npu_bridge.check import places
from npu_bridge.check.findings import ERROR, WARNING, Finding
from npu_bridge.graph.places import users_frames
from npu_bridge.options.table import OPTIONS


def of_diagnostic(found: diagnostics.Diagnostic) -> Finding:
    place = places.naming(found.about or _option_in(found.message))
    return Finding(found.kind.value, WARNING, found.message, found.remedy, place)


def of_error(error: BaseException) -> Finding:
    """The finding for an exception that ends the script, or that refuses it a session."""
    stack = users_frames(traceback.extract_tb(error.__traceback__)) or places.callers()
    if diagnostics.refuses_option(error):
        place = places.naming(_option_in(str(error)), stack)
        if isinstance(error, TypeError) and _option_in(str(error)) not in str(error).split()[:1]:
            place = next(iter(stack), None)  # A keyword that is no option.
        return Finding("bad-option", ERROR, str(error), "Correct it, or remove it.", place)
    text = str(getattr(error, "message", error)).strip().split("\n\n")[0][:1000]
    return Finding(
        "script-failed",
        ERROR,
        f"The script failed with {type(error).__name__}: {text}",
        "Mend this first: what would have run after it has not been checked.",
        next(iter(stack), None),
    )


def _option_in(message: str) -> str | None:
    """The first option that `message` mentions. It only serves to find a line."""
    return next((word for word in re.findall(r"\w+", message) if word in OPTIONS), None)
