from benchmarks.zoo import data


def prepare() -> str:
    for split in ("train", "val"):
        data.images(f"facades/{split}/{{}}.jpg", 2, 256, 512, 3)
    return "python main.py --phase=train --data_path=facades"
