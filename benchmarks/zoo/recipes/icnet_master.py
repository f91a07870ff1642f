from benchmarks.zoo import data


def prepare() -> str:
    folder = "data/cityscapes_dataset/cityscape"
    data.image(f"{folder}/image.jpg", 64, 64, 3)
    data.image(f"{folder}/label.png", 64, 64, below=19)
    for split in ("train", "val"):
        data.lines(f"data/list/cityscapes_{split}_list.txt", ["image.jpg label.png"] * 8)
    flags = "--train-beta-gamma --random-scale --random-mirror --filter-scale 1"
    return f"python train.py --dataset cityscapes {flags}"
