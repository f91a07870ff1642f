from benchmarks.zoo import data


def prepare() -> str:
    data.mnist_arrays("datasets/mnist.npz", count=16)
    return "python3 train.py --epochs=1 --batch_size=8 --log_steps=1"
