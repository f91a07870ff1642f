import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    sample = {
        "padded_mel": data.floats(870, 80),
        "padded_text": np.float32(data.pixels(188) % 148),
        "text_mask": np.ones(188, bool),
        "mel_mask": np.arange(870) < 50,
    }
    data.pickled("data/0.pkl", sample)
    flags = "--local_path=out --train_folder=data --epoch=1 --steps_per_epoch=2"
    return f"python train_estimator_npu.py {flags}"
