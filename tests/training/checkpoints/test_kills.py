"""A few rounds of the fault run. ``make kills`` is the long one."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("ranks", ["1", "2"])
def test_a_killed_job_ends_as_an_unbroken_one(ranks, request, quick_interpreters):
    command = [sys.executable, "-m", "tests.training.checkpoints.kills", ranks, "3"]
    done = subprocess.run(
        command, cwd=request.config.rootpath, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert "ended as an unbroken one" in done.stdout
