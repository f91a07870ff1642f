from benchmarks.zoo import data


def prepare() -> str:
    for folder in ("train/A", "train/B", "val/A", "val/B"):
        data.images(f"datasets/{folder}/{{}}.jpg", 2, 64, 64, 3)
    return "python main.py --epoch=1 --gcn=4 --dcn=4"
