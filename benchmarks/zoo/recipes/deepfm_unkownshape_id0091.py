import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    ids = np.int64(data.pixels(1000, 39))
    ids[:, 30:] += 21_340  # The last nine fields have a table of their own.
    rows = {
        "label": np.float32(data.pixels(1000) % 2),
        "feat_ids": ids,
        "feat_vals": data.floats(39_000),
    }
    data.records("data/train.tfrecord", [rows] * 4)
    flags = "--data_dir=data --batch_size=1000 --max_epochs=1 --max_steps=3"
    return f"python 2unique_deepfm_main_record_uid_fp32.py {flags}"
