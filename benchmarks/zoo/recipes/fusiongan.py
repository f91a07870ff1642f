from benchmarks.zoo import data


def prepare() -> str:
    folder = "FusionGAN_ID2124_for_TensorFlow"
    for kind in ("ir", "vi"):
        data.images(f"{folder}/data/Train_{kind}/{{}}.bmp", 1, 132, 132, 3)
    return f"cd {folder} && python main.py data out --epoch=1 --batch_size=1"
