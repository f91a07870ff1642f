import numpy as np
from scipy.io import savemat

from benchmarks.zoo import data


def prepare() -> str:
    cube, labels = data.floats(8, 8, 20), np.arange(64).reshape(8, 8) % 16 + 1
    savemat(data.file("data/data/Salinas_corrected.mat"), {"salinas_corrected": cube})
    savemat("data/data/Salinas_gt.mat", {"salinas_gt": labels})
    return "python Hybrid-Spectral-Net.py --train_step=2"
