from pathlib import Path

import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    rows = {
        "label": np.float32(data.pixels(1000) % 2),
        "feat_ids": data.pixels(39_000),
        "feat_vals": data.floats(39_000),
    }
    data.records("data/train_part_0.tfrecord", [rows] * 12)
    data.records("data/test_part_0.tfrecord", [rows])
    # The README has users set the data's path and the sizes in this file.
    with Path("configs/config.py").open("a") as settings:
        settings.write("\nrecord_path = 'data'\nbatch_size = 1000\nnum_features = 256\n")
        settings.write("iterations_per_loop = 2\ntrain_size = 40000\ntest_size = 1000\n")
    return "python train.py"
