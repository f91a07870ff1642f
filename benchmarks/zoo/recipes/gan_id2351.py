from pathlib import Path

from benchmarks.zoo import data


def prepare() -> str:
    data.mnist("small/MNIST", train=200, test=20, suffix="")
    for path in list(Path("small/MNIST").iterdir()):
        path.rename(str(path).replace("-idx", ".idx"))
    return "python3 tf_v2_03_WGAN.py --data_path=small --train_epochs=1 --batchSize=20"
