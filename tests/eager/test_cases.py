"""Runs each file of ``cases/`` under the launcher, since this process has TensorFlow 1 on."""

import subprocess
import sys
from pathlib import Path

import pytest

CASES = sorted(Path(__file__).with_name("cases").glob("*.py"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_cases(case, tmp_path, quick_interpreters):
    launcher = [sys.executable, "-m", "npu_bridge", "run", "--tensorflow", "2"]
    options = ["--noconftest", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'cases'}"]
    command = [*launcher, "-m", "pytest", *options, str(case)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
