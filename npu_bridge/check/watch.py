"""The script's side of a check. It loads TensorFlow only once the script has."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from npu_bridge.check import protocol
from npu_bridge.check.findings import Finding, Report

if TYPE_CHECKING:
    from npu_bridge.check.inspection import Inspection

_POLL_SECONDS = 0.1


class Watch:
    """Watches this process until it ends, and leaves the report in `folder` for the supervisor."""

    def __init__(self, folder: Path, steps: int) -> None:
        self._folder = folder
        self._steps = steps
        self._earlier_cuts = protocol.cuts(folder)
        self._inspection: Inspection | None = None
        self._failures: list[Finding] = []
        self._stock_excepthook, sys.excepthook = sys.excepthook, self._excepthook
        atexit.register(lambda: self._send(self._report()))

    def attach_to_tensorflow(self) -> None:
        """TensorFlow 1 must be on."""
        from npu_bridge.check.inspection import Inspection

        self._inspection = Inspection(self._steps, self._stop, self._follow_others)
        self._inspection.install()

    def _is_overtaken(self) -> bool:
        """Whether a process that ran beside this one, such as another rank, has been cut short."""
        has_sessions = self._inspection is not None and self._inspection.has_sessions
        return has_sessions and protocol.cuts(self._folder) > self._earlier_cuts

    def _follow_others(self) -> None:
        def follow() -> None:
            while not self._is_overtaken():
                time.sleep(_POLL_SECONDS)
            self._stop()

        threading.Thread(target=follow, name="check", daemon=True).start()

    def _excepthook(self, kind: Any, error: BaseException, trace: Any) -> None:
        from npu_bridge.check import settings

        if self._is_overtaken():  # A rank fails when another is gone.
            self._stop()
        self._stock_excepthook(kind, error, trace)
        finding = settings.of_error(error)
        self._failures.append(protocol.after_a_cut(finding) if self._earlier_cuts else finding)

    def _report(self) -> Report:
        report = Report() if self._inspection is None else self._inspection.report()
        report.add_unless_said(self._failures)
        return report

    def _send(self, report: Report) -> None:
        protocol.send(self._folder, report, self._inspection.steps if self._inspection else None)

    def _stop(self) -> NoReturn:
        """Not by an exception: a script could catch that, and train on."""
        import psutil

        assert self._inspection is not None
        with self._inspection.lock:
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            report = self._report()
            if not protocol.claim_cut(self._folder, self._earlier_cuts):
                report.training_steps = report.inference_steps = 0  # The first has counted them.
            self._send(report)
            # A loader that lived on would hold the pipe in ``python train.py | tee log``.
            for child in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    child.kill()
            os._exit(0)


def check_in_process(
    script: str | Path, arguments: Sequence[str] = (), steps: int = 10, *, unprotected: bool = False
) -> Report:
    """The report of ``npu-bridge check``, for a project's own tests.

    The script runs in a new process, so nothing that the caller has imported or run can change it.

    Raises:
        UnprotectedError: This machine cannot guard the user's files, and `unprotected` is not set.
    """
    from npu_bridge.base.messages import must_be
    from npu_bridge.check import supervisor
    from npu_bridge.options.rules import is_integer

    if not is_integer(steps) or steps < 1:
        raise ValueError(must_be("steps", "an integer >= 1", steps))
    if isinstance(arguments, str):
        raise TypeError(must_be("arguments", "a list of words", arguments))
    words = [os.fspath(script), *map(str, arguments)]
    return supervisor.check(words, steps, unprotected=unprotected)
