"""Jobs that run the scripts in ranks/. TEST_RANKS=2,4,8 chooses the sizes that train."""

import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

SCRIPTS = Path(__file__).with_name("ranks")


def finish(job):
    output = job.communicate(timeout=800)[0]
    assert job.returncode == 0, output
    return output


def test_every_collective(launch):
    assert finish(launch(3, SCRIPTS / "ops.py")).count("all well") == 3


def test_ranks_that_share_a_folder_lose_nothing(launch):
    assert finish(launch(2, SCRIPTS / "saving.py")).count("all well") == 2


def test_ranks_with_small_batches_equal_one_with_the_whole_batch(launch, tmp_path):
    sizes = [int(size) for size in os.environ.get("TEST_RANKS", "2").split(",")]
    for size in (1, *sizes):
        finish(launch(size, SCRIPTS / "training.py"))
    expected = np.load(tmp_path / "weights_1_0.npz")
    for size in sizes:
        for rank in range(size):
            for style, weights in np.load(tmp_path / f"weights_{size}_{rank}.npz").items():
                np.testing.assert_allclose(weights, expected[style], 0, 1e-5, err_msg=style)

        shared = tmp_path / f"shared_{size}"
        assert {path.stem for path in shared.glob("*.index")} == {"model.ckpt-9", "model.ckpt-12"}
        events = [list(tf.train.summary_iterator(str(path))) for path in shared.glob("events.*")]
        assert len(events) == size


@pytest.mark.long
def test_the_example_learns_on_two_ranks(launch, request):
    output = finish(launch(2, request.config.rootpath / "examples/data_parallel.py"))
    accuracies = {line.split()[-1] for line in output.splitlines() if "held-out" in line}
    assert len(accuracies) == 1
    assert float(accuracies.pop().rstrip("%")) > 93
