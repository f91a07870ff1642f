import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    for fold in range(7):
        cubes = data.floats(3, 64, 64, 32)
        np.save(data.file(f"cubes/bat_32_s_64x64x32_{fold}.npy"), cubes)
    return "python keras/Genesis_Chest_CT.py cubes 2 1"
