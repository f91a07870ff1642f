from benchmarks.zoo import data


def prepare() -> str:
    data.image("data/image.png", 128, 128, 3)
    data.image("data/label.png", 128, 128, below=19)
    for part in ("train", "val"):
        data.lines(f"list/cityscapes_{part}_list.txt", ["image.png label.png"] * 8)
    flags = "--update-mean-var --train-beta-gamma --random-scale --random-mirror"
    return f"python train.py {flags} --dataset=cityscapes --datapath=data"
