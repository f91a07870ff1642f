"""The check's entry point in each process of the job. It does not load TensorFlow itself."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from npu_bridge.base.environment import variable
from npu_bridge.check.report import locations, protocol
from npu_bridge.check.report.findings import NOTE, PREDICTION, WARNING, Finding, Report

if TYPE_CHECKING:
    from npu_bridge.check.script.inspection import Inspection

_POLL_SECONDS = 0.1


class WatchedProcess:
    """Watches this process until it ends, and leaves the report in `folder` for the supervisor."""

    def __init__(self, folder: Path, steps: int) -> None:
        self._folder = folder
        self._steps = steps
        self._earlier_stops = protocol.count_stops(folder)
        self._inspection: Inspection | None = None
        self._failures: list[Finding] = []
        self._stock_excepthook, sys.excepthook = sys.excepthook, self._excepthook
        self._has_seen_import = False
        self._stock_import, builtins.__import__ = builtins.__import__, self._import
        atexit.register(self._send)

    @property
    def has_imported_adapter(self) -> bool:
        """Whether the script itself has imported this package, and not only the launcher."""
        return self._has_seen_import or "npu_bridge.npu_init" in sys.modules

    def attach_to_tensorflow(self) -> None:
        """Start the inspection. Call this once the script's dialect is enabled."""
        from npu_bridge.check.script.inspection import Inspection

        self._inspection = Inspection(self._steps, self)
        self._patches = self._inspection.install()  # Collecting it would undo them.

    def on_first_session(self) -> None:
        threading.Thread(target=self._stop_with_the_job, name="check", daemon=True).start()

    def on_shortened(self) -> None:
        protocol.set_flag(self._folder, protocol.SHORTENED)

    def stop(self) -> NoReturn:
        """Send the report and exit at once. The script could catch an exception, and train on."""
        import psutil

        assert self._inspection is not None
        with self._inspection.lock:
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            protocol.record_stop(self._folder, self._earlier_stops)
            self._send()
            # A data loader that lived on would hold the pipe in ``python train.py | tee log``.
            for child in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    child.kill()
            os._exit(0)

    def _import(self, name: str, globals: Any = None, *args: Any, **kwargs: Any) -> Any:
        if name.startswith(("npu_bridge", "npu_device")):
            importer = (globals or {}).get("__name__", "").partition(".")[0]
            self._has_seen_import |= importer not in ("npu_bridge", "sitecustomize")
        return self._stock_import(name, globals, *args, **kwargs)

    def _is_peer_stopped(self) -> bool:
        """Whether the check has stopped a process that ran beside this one, such as a rank."""
        has_sessions = self._inspection is not None and self._inspection.has_sessions
        return has_sessions and protocol.count_stops(self._folder) > self._earlier_stops

    def _stop_with_the_job(self) -> None:
        assert self._inspection is not None
        while not (self._is_peer_stopped() or protocol.has_flag(self._folder, protocol.ENDING)):
            time.sleep(_POLL_SECONDS)
        main = sys._current_frames().get(threading.main_thread().ident or 0)  # noqa: SLF001
        self._inspection.record_unreached(locations.callers(main))
        self.stop()

    def _excepthook(self, kind: Any, error: BaseException, trace: Any) -> None:
        from npu_bridge.check.report import cut_failures, from_errors

        if self._is_peer_stopped():  # A rank fails when another is gone.
            self.stop()
        self._stock_excepthook(kind, error, trace)
        finding = from_errors.of_error(error)
        lacks_results = self._inspection and PREDICTION in self._inspection.budget.shortened_phases
        if self._earlier_stops:
            finding = protocol.downgraded(finding, NOTE)
        elif protocol.has_flag(self._folder, protocol.SHORTENED) and (
            lacks_results or cut_failures.may_need_more_steps(error)
        ):
            finding = protocol.downgraded(finding, WARNING)
        self._failures.append(finding)

    def _send(self) -> None:
        inspection = self._inspection
        try:
            report = Report() if inspection is None else inspection.report()
        except Exception as error:
            from npu_bridge.check.report import from_errors

            report = Report([from_errors.of_crash(error)])
        report.add_failures(self._failures)
        protocol.send(self._folder, report, inspection.steps if inspection else None)


def start() -> Callable[[], None]:
    """Start watching this process. Return a function to call once TensorFlow is enabled."""
    folder, steps = variable(protocol.FOLDER_VARIABLE), variable(protocol.STEPS_VARIABLE)
    return WatchedProcess(Path(folder), int(steps)).attach_to_tensorflow
