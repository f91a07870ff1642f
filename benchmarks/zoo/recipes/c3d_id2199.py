import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    np.save(data.file("code_dir/crop_mean.npy"), np.full((16, 112, 112, 3), 128, np.float32))
    data.images("data/clip/{}.jpg", 2, 112, 112, 3)
    # A fifth of the list is held back, and must fill a batch.
    data.lines("data/train.list", (f"data/clip {label}" for label in range(5)))
    data.lines("data/test.list", ["data/clip 0"])
    flags = "--data_dir=data --train_model_url=result --max_steps=1 --batch_size=1"
    return f"python train_c3d.py {flags}"
