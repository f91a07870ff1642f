import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    np.save(data.file("data/clean/pdf_j37.npy"), data.floats(1024, 4, 5, 100))
    return "python mgcnn_npu.py --noise=0 --iterations=1 --epochs=1 --datapath=data"
