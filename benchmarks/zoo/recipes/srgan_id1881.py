from pathlib import Path

import numpy as np

from benchmarks.zoo import data

PACKAGES = ["tensorlayer==1.11.1"]


def prepare() -> str:
    data.images("data2017/DIV2K_train_HR/{}.png", 1, 400, 400, 3)
    for folder in ("train_LR_bicubic/X4", "valid_HR", "valid_LR_bicubic/X4"):
        data.image(f"data2017/DIV2K_{folder}/0.png", 100, 100, 3)
    # The README has users set the batch size in this file.
    settings = Path("config.py")
    settings.write_bytes(settings.read_bytes().replace(b"batch_size = 16", b"batch_size = 1"))
    weights, inputs = {}, 3
    for block, (depth, width) in enumerate([(2, 64), (2, 128), (4, 256), (4, 512), (4, 512)], 1):
        for layer in range(1, depth + 1):
            kernel = (data.floats(3, 3, inputs, width) - 0.5) / 20
            weights[f"conv{block}_{layer}"] = [kernel, np.zeros(width, np.float32)]
            inputs = width
    np.save("vgg19.npy", np.array(weights))
    return "python main.py"
