from benchmarks.zoo import data


def prepare() -> str:
    for side in "AB":
        data.images(f"dataset/selfie2anime/train{side}/{{}}.jpg", 2, 32, 32, 3)
    # The generator's shapes only agree with the default of four residual blocks.
    return "python main.py --epoch=1 --iteration=2 --img_size=32 --ch=4 --n_dis=4"
