from benchmarks.zoo import data


def prepare() -> str:
    data.mnist("MNISTS-data", test=1000)
    return "python mnist_vae/src/main.py --epochs=1 --data_dir=MNISTS-data"
