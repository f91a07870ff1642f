"""The findings about options: from the package's own warnings and errors, and from their values."""

from __future__ import annotations

import dataclasses
import os
import re
import traceback
from collections.abc import Iterator

from npu_bridge import log
from npu_bridge.check import places
from npu_bridge.check.findings import ERROR, WARNING, Finding
from npu_bridge.options import Options
from npu_bridge.options.rules import InputFile
from npu_bridge.options.table import OPTIONS

_OPTIONS = "npu_bridge.options"
_PRECISION_FILES = "npu_bridge.engine.passes.precision.files"
_RUN_CONFIG = "npu_bridge.estimator.npu.npu_config"
_CORRECT = "Correct it, or remove it."
#: By the module that warns: the kind, the option concerned, and the remedy.
_WARNINGS = {
    f"{_OPTIONS}.config_proto": ("option", None, _CORRECT),
    f"{_OPTIONS}.profiling": ("option", "profiling_options", _CORRECT),
    _PRECISION_FILES: ("option", None, "Correct the file."),
    "npu_bridge.estimator.npu.job": ("missing-file", "job_start_file", "Correct the path."),
    "npu_bridge.estimator.npu.util": (
        "option-conflict",
        None,
        "Give the iterations_per_loop option the same value.",
    ),
    "npu_bridge.estimator.npu.loop_hook": (
        "loop-size",
        "iterations_per_loop",
        "Make the number of steps a multiple of iterations_per_loop.",
    ),
}


def of_warning(notice: log.Notice) -> Finding | None:
    """None for a warning that is no fault of the script, or that is found in another way."""
    if notice.module not in _WARNINGS:
        return None
    kind, option, remedy = _WARNINGS[notice.module]
    option = notice.about or option or _option_in(notice.message)
    return Finding(kind, WARNING, notice.message, remedy, places.naming(option))


def of_options(options: Options) -> Iterator[Finding]:
    missing = {
        name: path
        for name, path in options.changed().items()
        if isinstance(OPTIONS[name].rule, InputFile) and not os.path.isfile(path)
    }
    for name, path in missing.items():
        message = f"{name} names {path!r}, and there is no such file."
        remedy = f"Correct the path, which is relative to {os.getcwd()}, or remove the option."
        yield Finding("missing-file", WARNING, message, remedy, places.naming(name))

    # With those out of the way, whatever `Options` still warns of is a conflict.
    notices: list[log.Notice] = []
    with log.listening(notices.append):
        dataclasses.replace(options, **{name: OPTIONS[name].default for name in missing})
    for notice in notices:
        if notice.module == Options.__module__:
            place = places.naming(_option_in(notice.message))
            remedy = "Change one of the two options."
            yield Finding("option-conflict", WARNING, notice.message, remedy, place)


def of_error(error: BaseException) -> Finding:
    """The finding for an exception that ends the script, or that refuses it a session."""
    stack = places.users_frames(traceback.extract_tb(error.__traceback__)) or places.callers()
    modules = [f.f_globals.get("__name__", "") for f, _ in traceback.walk_tb(error.__traceback__)]
    is_refusal = isinstance(error, ValueError | TypeError) and any(
        module.startswith((_OPTIONS, _PRECISION_FILES, _RUN_CONFIG)) for module in modules
    )
    if is_refusal:
        place = places.naming(_option_in(str(error)), stack)
        if isinstance(error, TypeError) and _option_in(str(error)) not in str(error).split()[:1]:
            place = next(iter(stack), None)  # A keyword that is no option.
        return Finding("bad-option", ERROR, str(error), _CORRECT, place)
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
