import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    pairs = {"sample": data.pixels(2, 16, 16, 3), "label": data.pixels(2, 64, 64, 3)}
    for part in ("train", "dev"):
        np.save(data.file(f"data/{part}/0.npy"), np.array(pairs))
    return "python main.py --train --max_epoch=1 --batch_size=1 --print_interval=2"
