from benchmarks.zoo import data


def prepare() -> str:
    data.mnist("MNIST_data")
    return "python main.py --epoch=1 --batch_size=2"
