from benchmarks.zoo import data


def prepare() -> str:
    data.cifar10("dataset", count=10000)  # The reader insists on this size.
    return "python train.py --epochs=2 --batch_size=4"
