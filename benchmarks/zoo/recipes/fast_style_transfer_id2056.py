import numpy as np
import scipy.io

from benchmarks.zoo import data

PACKAGES = ["moviepy==1.0.2", "imageio-ffmpeg", "proglog"]


def vgg19(path: str, width: int = 8) -> None:
    """A narrow VGG-19 in MatConvNet's format. Only the entries of convolutions are read."""
    layers = np.empty(36, object)
    for index in range(len(layers)):
        weights = np.empty(2, object)
        weights[0] = (data.floats(3, 3, width if index else 3, width) - 0.5) / 2
        weights[1] = data.floats(1, width)
        layers[index] = {"weights": weights}
    scipy.io.savemat(path, {"layers": layers, "normalization": {"mean": data.floats(2, 2, 3)}})


def prepare() -> str:
    vgg19("vgg.mat")
    data.image("style.jpg", 64, 64, 3)
    data.images("images/{}.jpg", 2, 64, 64, 3)
    flags = "--style=style.jpg --train-path=images --vgg-path=vgg.mat --checkpoint-dir=."
    return f"python style.py {flags} --epochs=1 --batch-size=1"
