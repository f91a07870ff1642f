from benchmarks.zoo import data

PACKAGES = ["tflearn==0.3.2"]


def prepare() -> str:
    data.mnist("data/mnist")
    return "python gitloss_perf.py --steps=5"
