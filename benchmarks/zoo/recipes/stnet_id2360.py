import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    arrays = {}
    for part, count in (("train", 10_000), ("valid", 8), ("test", 8)):
        arrays[f"X_{part}"] = data.floats(count, 1600)
        arrays[f"y_{part}"] = data.pixels(count) % 10
    np.savez(data.file("data/mnist_sequence1_sample_5distortions5x5.npz"), **arrays)
    return "python train.py --data_path=data --output_path=data --train_epochs=1"
