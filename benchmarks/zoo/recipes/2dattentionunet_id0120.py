from benchmarks.zoo import data

PACKAGES = ["pywavelets"]


def prepare() -> str:
    data.lines("data/class_dict.csv", ["name,r,g,b", "ground,0,0,0", "building,1,1,1"])
    for part in ("train", "val", "test"):
        data.images(f"data/{part}/{{}}.png", 4, 32, 32, 3)
        data.images(f"data/{part}_labels/{{}}.png", 4, 32, 32, 3, below=2)
    flags = "--model=aunet --data_dir=data --crop_height=32 --crop_width=32 --batch_size=2"
    # The dynamic loss scale starts at 2**32, which overflows float16 and skips the first steps.
    return f"python mainNPU_v2.py {flags} --num_epochs=1 --loss_scale=1024"
