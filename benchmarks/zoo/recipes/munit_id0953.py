from benchmarks.zoo import data


def prepare() -> str:
    for domain in "AB":
        data.images(f"data/train{domain}/{{}}.jpg", 2, 64, 64, 3)
    return (
        "python main.py --data_path=data --epoch=1 --iteration=2 --img_h=64 --img_w=64"
        " --ch=8 --n_res=1 --n_scale=2"
    )
