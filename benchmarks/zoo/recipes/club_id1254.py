import numpy as np
from scipy.io import savemat

from benchmarks.zoo import data


def prepare() -> str:
    data.mnist("data/MNIST_data", train=60000, test=10000)  # The reader insists on these sizes.
    for split, count in (("train", 5200), ("test", 200)):
        digits = {"X": data.pixels(32, 32, 3, count), "y": np.arange(count)[:, None] % 10 + 1}
        savemat(data.file(f"data/SVHN/{split}_32x32.mat"), digits)
    return "python MI_DA/main_DANN.py --data_path=data/ --save_path=out/"
