"""A contender in a process of its own, which answers each line with a line of JSON."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
from typing import Any


class Worker:
    def __init__(self, *command: str) -> None:
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115  Closed by close().
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        # Importing TensorFlow 2 sets this, which would change TensorFlow 1.15.
        variables = {name: value for name, value in os.environ.items() if name != "TF2_BEHAVIOR"}
        self._process = subprocess.Popen(
            command, env=variables, stderr=self._log, text=True, **pipes
        )

    def ask(self, request: object) -> None:
        with contextlib.suppress(BrokenPipeError):  # Reading the answer then tells why.
            print(request, file=self._process.stdin, flush=True)

    def read(self) -> Any:
        answer = self._process.stdout.readline()
        if not answer:
            self._log.seek(0)
            raise RuntimeError(f"A contender has failed:\n{self._log.read()[-3000:]}")
        return json.loads(answer)

    def close(self) -> None:
        self._process.communicate()
        self._log.close()
