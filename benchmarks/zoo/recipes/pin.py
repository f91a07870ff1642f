import numpy as np
import pandas as pd

from benchmarks.zoo import data

PACKAGES = ["tables"]


def prepare() -> str:
    root = "PIN_ID1987_for_TensorFlow"
    for split, parts in (("train", 8), ("test", 3)):
        for part in range(parts):
            tables = {"input": data.pixels(4, 16), "output": np.arange(4)[:, None] % 2}
            for kind, values in tables.items():
                path = data.file(f"{root}/iPinYou-all/hdf/{split}_{kind}_part_{part}.h5")
                pd.DataFrame(values.astype(np.int32)).to_hdf(path, key="fixed")
    return f"cd {root} && python train.py --batch_size=4 --test_batch_size=4 --embed_size=2"
