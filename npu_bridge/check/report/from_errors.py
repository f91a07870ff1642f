"""Makes findings from the package's diagnostics and from exceptions."""

from __future__ import annotations

import re
import traceback

from npu_bridge.base import diagnostics
from npu_bridge.check.report import locations
from npu_bridge.check.report.findings import CRASH, ERROR, WARNING, Finding
from npu_bridge.graph.source_lines import users_frames
from npu_bridge.options.table import OPTIONS

_ERRORS = (
    diagnostics.Kind.STOCK_ESTIMATOR,
    diagnostics.Kind.MISSPELT_ENTRY,
    diagnostics.Kind.DEVICE_LOOP,
    diagnostics.Kind.CHIP,
)
_LONGEST_CAUSE = 1200
_TRACEBACK_PARTS = re.compile(
    r"""^Graph\ execution\ error:
    | ^Detected\ at\ node\ .*?^Node:\ [^\n]*
    | ^\s*in\ user\ code:
    | ^\s+File\ "[^\n]*(?:\n\ {6,}[^\n]*)?
    | ^\s*\[\[[^\n]*\]\]
    | ^\d+\ (?:root\ error|successful\ operation|derived\ error)[^\n]*""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


def of_diagnostic(found: diagnostics.Diagnostic) -> Finding:
    line = locations.line_naming(found.about or _option_in(found.message))
    grade = ERROR if found.kind in _ERRORS else WARNING
    message = found.message.removesuffix(f" {found.remedy}")
    return Finding(found.kind.value, grade, message, found.remedy, line)


def of_error(error: BaseException) -> Finding:
    """Return the finding for an exception that ends the script, or that refuses it a session."""
    stack = users_frames(traceback.extract_tb(error.__traceback__)) or locations.callers()
    # AutoGraph runs a copy of the script's function, and keeps the original's lines here.
    original = getattr(getattr(error, "ag_error_metadata", None), "translated_stack", ())
    stack = [*users_frames(reversed(original)), *stack]
    if diagnostics.refuses_option(error):
        line = locations.line_naming(_option_in(str(error)), stack)
        if isinstance(error, TypeError) and _option_in(str(error)) not in str(error).split()[:1]:
            line = next(iter(stack), None)  # A keyword that is no option.
        return Finding("bad-option", ERROR, str(error), "Correct it, or remove it.", line)
    op, line = getattr(error, "op", None), next(iter(stack), None)
    name = getattr(op, "name", None)
    made_at = next(iter(users_frames(getattr(op, "traceback", None) or ())), line)
    origin = f" The op {name} was made at {made_at}." if made_at != line else ""
    return Finding(
        "script-failed",
        ERROR,
        f"The script failed with {type(error).__name__}: {_cause(error)}{origin}",
        "Mend this first: what would have run after it has not been checked.",
        line,
        name if isinstance(name, str) else None,
    )


def of_crash(error: BaseException) -> Finding:
    trace = "".join(traceback.format_exception(error)[-3:])
    remedy = "Report this as a fault of npu_bridge. Some findings may be missing."
    return Finding(CRASH, ERROR, f"The check itself has failed: {trace}", remedy)


def _cause(error: BaseException) -> str:
    """Return the error's message, without the tracebacks that TensorFlow wraps around it."""
    text = str(getattr(error, "message", error))
    text = _TRACEBACK_PARTS.sub("", text.partition("Original stack trace for")[0])
    text = " ".join(dict.fromkeys(filter(None, map(str.strip, text.splitlines()))))
    half = _LONGEST_CAUSE // 2
    return text if len(text) <= _LONGEST_CAUSE else f"{text[:half]} ... {text[-half:]}"


def _option_in(message: str) -> str | None:
    """Return the first option that `message` mentions."""
    return next((word for word in re.findall(r"\w+", message) if word in OPTIONS), None)
