from benchmarks.zoo import data


def prepare() -> str:
    data.mnist("mnist")
    return "python wgan.py --use train --data mnist --model dcgan --iters 1"
