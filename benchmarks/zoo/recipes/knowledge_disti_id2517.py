from benchmarks.zoo import data


def prepare() -> str:
    data.mnist_arrays("mnist.npz")
    return "python3 knowledge_distillation.py --data_path=. --epoch=1"
