"""The script's side of a check. It loads TensorFlow only once the script has."""

from __future__ import annotations

import atexit
import contextlib
import os
import runpy
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from npu_bridge.check import protocol
from npu_bridge.check.files import python_io
from npu_bridge.check.files.overlay import Overlay, remove_empty_folders
from npu_bridge.check.findings import Report
from npu_bridge.check.patching import Patches

if TYPE_CHECKING:
    from npu_bridge.check.inspection import Inspection


class Watch:
    """Protects the user's files from its creation on. `folder` is the check's private one."""

    def __init__(self, folder: str, steps: int, stop: Callable[[], None]) -> None:
        self.patches = Patches()
        self._steps = steps
        self._stop = stop
        self._overlay = Overlay(folder)
        self._inspection: Inspection | None = None
        self._failures = Report()
        python_io.redirect(self._overlay, self.patches)

    def attach_to_tensorflow(self) -> None:
        """TensorFlow 1 must be on."""
        from npu_bridge.check.files import tensorflow_io
        from npu_bridge.check.inspection import Inspection

        tensorflow_io.redirect(self._overlay, self.patches)
        self._inspection = Inspection(self._steps, self._stop)
        self._inspection.install(self.patches)

    def record_failure(self, error: BaseException) -> None:
        from npu_bridge.check import settings

        self._failures.add(settings.of_error(error))

    def report(self) -> Report:
        report = Report() if self._inspection is None else self._inspection.report()
        known = {finding.message for finding in report.findings}
        report.findings += [new for new in self._failures.findings if new.message not in known]
        return report


def watch_this_process(folder: str, steps: int) -> Watch:
    """Watch until the process ends, and leave the report in `folder` for the supervisor."""

    def stop() -> NoReturn:
        # Not an exception: a script could catch that, and train on.
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        protocol.send(folder, watch.report(), is_final=True)
        os._exit(0)

    def excepthook(stock: Callable[..., None], kind: Any, error: BaseException, trace: Any) -> None:
        stock(kind, error, trace)
        watch.record_failure(error)

    watch = Watch(folder, steps, stop)
    watch.patches.wrap(sys, "excepthook", excepthook)
    atexit.register(lambda: protocol.send(folder, watch.report(), is_final=False))
    return watch


class _Enough(BaseException):
    """Unwinds a script that runs in the caller's process."""


def check_in_process(script: str | Path, arguments: Sequence[str] = (), steps: int = 10) -> Report:
    """Check `script` in this process, which turns TensorFlow 1 on. For a project's own tests.

    Unlike the command, it cannot stop a script that catches ``BaseException``.
    """
    import npu_bridge.estimator  # noqa: F401

    def stop() -> NoReturn:
        raise _Enough

    status = 0
    with tempfile.TemporaryDirectory(prefix="npu-bridge-check-") as folder:
        watch = Watch(folder, steps, stop)
        try:
            watch.attach_to_tensorflow()
            watch.patches.set(sys, "argv", [str(script), *arguments])
            runpy.run_path(str(script), run_name="__main__")
        except _Enough:
            pass
        except SystemExit as ending:
            status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        except Exception as error:
            watch.record_failure(error)
        finally:
            watch.patches.close()
            remove_empty_folders(folder)
    return protocol.conclude(watch.report(), status)
