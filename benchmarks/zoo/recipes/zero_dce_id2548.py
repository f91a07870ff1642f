from benchmarks.zoo import data


def prepare() -> str:
    data.images("lol_dataset/our485/low/{}.png", 402, 8, 8, 3)
    return "python3 zero_dce.py --epochs=1 --batch_size=1"
