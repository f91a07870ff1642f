from benchmarks.zoo import data


def prepare() -> str:
    data.mnist("data", train=5003)
    return "python Non_local_Net.py --data_path=data --batch_size=1"
