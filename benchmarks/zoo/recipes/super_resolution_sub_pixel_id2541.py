from benchmarks.zoo import data


def prepare() -> str:
    data.images("datasets/BSR/BSDS500/data/images/test/{}.jpg", 10, 48, 48, 3)
    flags = "--data_dir=. --epochs=1 --batch_size=2 --drop_remainder=True"
    return f"python3 super_resolution_sub_pixel.py {flags}"
