from pathlib import Path

import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    rows = {
        "label": np.float32(data.pixels(1000) % 2),
        "feat_ids": data.pixels(39_000),
        "feat_vals": data.floats(39_000),
    }
    for part in ("train", "test"):
        data.records(f"data/{part}_part_0.tfrecord", [rows] * 8)
    # There are no flags: the README has users set the data's path in this file.
    with Path("configs/config.py").open("a") as settings:
        settings.write("\nrecord_path = 'data'\nbatch_size = 1000\nnum_features = 256\n")
        settings.write("n_epoches = 1\ntrain_size = 15000\n")
    return "FLAG_ENABLE_DUMP=False DUMP_PATH=dump DUMP_STEP=0 DUMP_MODE=all python train.py"
