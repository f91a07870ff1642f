from benchmarks.zoo import data


def prepare() -> str:
    data.cifar10("cifar", 10_000)  # The script fixes the count.
    return "python3 train.py --data_dir=cifar --epochs=1 --batch_size=2"
