from benchmarks.zoo import data


def prepare() -> str:
    data.mnist_arrays("mnist.npz")
    return "python3 mnist_convnet.py --epochs=2 --batch_size=16"
