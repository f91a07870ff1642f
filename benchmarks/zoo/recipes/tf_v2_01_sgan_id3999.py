from benchmarks.zoo import data


def prepare() -> str:
    data.mnist_arrays("mnist.npz", "k1 k2 k3 k4")
    return "python3 train.py --epochs=2 --batch_size=16"
