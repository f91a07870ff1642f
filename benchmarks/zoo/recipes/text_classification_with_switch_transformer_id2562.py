import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    reviews = np.array([[1, *map(int, data.pixels(5 + i % 9))] for i in range(100)], object)
    labels = data.pixels(100) % 2
    np.savez("imdb.npz", x_train=reviews, y_train=labels, x_test=reviews, y_test=labels)
    return "python3 text_classification_with_switch_transformer.py --epochs=1"
