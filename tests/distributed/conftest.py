import os
import subprocess
import sys
import textwrap

import pytest

# Without TensorFlow, a rank starts in a fraction of a second.
PRELUDE = """
import os, sys, time
import numpy as np
from npu_bridge.distributed import job, ranks

RANK, SIZE = ranks.get_rank_id(), ranks.get_rank_size()

def collective(kind, *arrays, name="x", timeout=None, **details):
    description = {"kind": kind, "members": range(SIZE), "group": "world", **details}
    return job.current().run(description, name, list(map(np.asarray, arrays)), timeout)

def total(value, **details):
    return collective("allreduce", np.float32(value), reduction="sum", **details)[0]
"""


@pytest.fixture
def rank_script(tmp_path):
    """Save source text that can use the prelude's names."""

    def save(source, name="rank.py"):
        (tmp_path / name).write_text(PRELUDE + textwrap.dedent(source))
        return str(tmp_path / name)

    return save


@pytest.fixture
def start(tmp_path, quick_interpreters):
    """Start a command in `tmp_path`, with more variables. Whatever is left is killed."""
    processes = []

    def start(*command, **variables):
        environment = os.environ | {"TMPDIR": str(tmp_path), "HCCL_CONNECT_TIMEOUT": "200"}
        environment |= {name: str(value) for name, value in variables.items()}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        processes.append(
            subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes)
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def by_hand(start):
    """Run the ranks as a shell loop would, and give each one's exit code and output."""

    def run(script, size, only=None, **variables):
        chosen = range(size) if only is None else only
        ranks = [
            start(sys.executable, script, RANK_SIZE=size, RANK_ID=r, **variables) for r in chosen
        ]
        outputs = [rank.communicate(timeout=250)[0] for rank in ranks]
        return [(rank.returncode, output) for rank, output in zip(ranks, outputs, strict=True)]

    return run


@pytest.fixture
def launch(start):
    def run(size, *arguments, **variables):
        return start(
            sys.executable,
            "-m",
            "npu_bridge",
            "run",
            "-n",
            str(size),
            *map(str, arguments),
            **variables,
        )

    return run
