from benchmarks.zoo import data


def prepare() -> str:
    data.mnist_arrays("datasets/mnist.npz", "k1 k2 k3 k4")
    return "python3 train.py --train_epochs=2 --batch_size=16"
