import pickle

import pandas as pd

from benchmarks.zoo import data


def prepare() -> str:
    reviews = pd.DataFrame([(i // 6, i * 7 % 40, i) for i in range(60)])
    parts = (reviews, [i % 5 for i in range(40)], (10, 40, 5, 60))
    data.file("remap.pkl").write_bytes(b"".join(map(pickle.dumps, parts)))
    return "python3 train.py --epochs=2 --batch_size=16"
