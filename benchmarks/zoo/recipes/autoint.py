import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    for split in ("train", "valid", "test"):
        np.save(data.file(f"data/{split}_y.npy"), np.arange(12) % 2)
        for kind in ("other", "genre"):
            np.save(f"data/{split}_i_{kind}.npy", data.pixels(12, 6))
            np.save(f"data/{split}_x_{kind}.npy", data.floats(12, 6))
    flags = "--data_url=data --save_path=out/ --batch_size=4 --epoch=1"
    return f"python AutoInt_ID0189_for_TensorFlow/train.py {flags}"
