import numpy as np

from benchmarks.zoo import data

PACKAGES = ["pycocotools"]


def _backbone(path: str) -> None:
    """Random weights for the first three stages of a ResNet-34, which the script requires."""
    import tensorflow as tf

    shapes = [(7, 7, 3, 64)] + [(3, 3, 64, 64)] * 6
    for width, blocks in ((128, 4), (256, 6)):
        shapes += [(1, 1, width // 2, width), (3, 3, width // 2, width)]
        shapes += [(3, 3, width, width)] * (2 * blocks - 1)
    weights = {}
    for index, shape in enumerate(shapes):
        suffix = f"_{index}" if index else ""
        weights[f"conv2d{suffix}/kernel"] = (data.floats(*shape) - 0.5) / 10
        for name, value in {
            "gamma": 0.5,
            "beta": 0,
            "moving_mean": 0,
            "moving_variance": 1,
        }.items():
            weights[f"batch_normalization{suffix}/{name}"] = np.full(shape[-1], value, np.float32)
    # It restores the optimizer's slots too.
    weights |= {f"{name}/Momentum": np.zeros_like(value) for name, value in weights.items()}
    tf.raw_ops.Save(filename=path, tensor_names=list(weights), data=list(weights.values()))


def prepare() -> str:
    _backbone("backbone.ckpt")
    box = {"xmin": 0.1, "ymin": 0.1, "xmax": 0.9, "ymax": 0.9}
    example = {f"image/object/bbox/{side}": value for side, value in box.items()}
    example |= {"image/encoded": data.encoded(64, 64, 3), "image/source_id": "1"}
    data.records("data/train", [example | {"image/object/class/label": 1}] * 4)
    flags = "--mode=train --training_file_pattern=data/train --resnet_checkpoint=./backbone.ckpt"
    flags += " --train_batch_size=1 --num_epochs=1 --num_examples_per_epoch=4 --model_dir=out"
    return f"python ssd_main.py {flags}"
