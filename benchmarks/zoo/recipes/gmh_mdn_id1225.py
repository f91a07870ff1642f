import itertools

import h5py
import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    subjects = (1, 5, 6, 7, 8, 9, 11)
    with h5py.File(data.file("data/h36m/cameras.h5"), "w") as cameras:
        for subject, camera in itertools.product(subjects, range(1, 5)):
            group = cameras.create_group(f"subject{subject}/camera{camera}")
            group["R"], group["Name"] = np.eye(3), [ord(str(camera))]
            for name, size in {"T": 3, "f": 2, "c": 2, "k": 3, "p": 2}.items():
                group[name] = data.floats(size, 1)
    for subject, take in itertools.product(subjects, range(2)):
        folder, name = f"data/h36m/S{subject}", f"Walking{take}"
        with h5py.File(data.file(f"{folder}/MyPoses/3D_positions/{name}.h5"), "w") as poses:
            poses["3D_positions"] = data.floats(96, 2)
        for camera in range(1, 5):
            path = data.file(f"{folder}/StackedHourglass/{name}.{camera}.h5")
            with h5py.File(path, "w") as poses:
                poses["poses"] = data.floats(2, 16, 2)
    flags = "--action=Walking --epochs=1 --batch_size=24 --linear_size=32 --num_layers=1"
    return f"cd src && python predict_3dpose_mdm.py {flags}"
