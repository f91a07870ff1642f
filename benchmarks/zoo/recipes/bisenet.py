from benchmarks.zoo import data


def prepare() -> str:
    for part in ("train", "val"):
        data.images(f"CamVid/{part}/{{}}.png", 2, 64, 64, 3)
        data.images(f"CamVid/{part}_labels/{{}}.png", 2, 64, 64, 3, below=3)
    colours = (f"class{i},{i // 9},{i // 3 % 3},{i % 3}" for i in range(32))
    data.lines("CamVid/class_dict.csv", ["name,r,g,b", *colours])
    return "python train_npu.py --batch_size=1 --train_epochs=1"
