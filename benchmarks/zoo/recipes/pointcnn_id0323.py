import h5py

from benchmarks.zoo import data

PACKAGES = ["plyfile", "transforms3d"]


def prepare() -> str:
    with h5py.File(data.file("data/points.h5"), "w") as points:
        points["data"], points["label"] = data.floats(6, 256, 4), data.pixels(6) % 10
    data.lines("data/files.txt", ["points.h5"])
    flags = "-t data/files.txt -v data/files.txt -s out -m pointcnn_cls -x mnist_x2_l4"
    return f"python train_val_cls.py {flags} --epochs 1 --batch_size 2"
