import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    # A record holds 1,000 samples, which makes that the smallest batch.
    record = {
        "label": np.float32(data.pixels(1000) % 2),
        "feat_ids": data.rng.integers(0, 200000, 39000),
        "feat_vals": data.floats(39000),
    }
    data.records("data/train_part_0", [record] * 5)
    return "python dcn_main_record_multigpu_fp16.py 1000 dcn 1e-4 1 data/"
