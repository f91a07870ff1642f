import numpy as np

from benchmarks.zoo import data


def _resnet_101(path: str) -> None:
    import tensorflow as tf

    kernels, depth = {"conv1": (7, 7, 3, 64)}, 64
    for block, units in enumerate((3, 4, 23, 3)):
        width = 64 << block
        for unit in range(units):
            scope = f"block{block + 1}/unit_{unit + 1}/bottleneck_v1"
            if not unit:
                kernels[f"{scope}/shortcut"] = (1, 1, depth, 4 * width)
            kernels[f"{scope}/conv1"] = (1, 1, depth, width)
            kernels[f"{scope}/conv2"] = (3, 3, width, width)
            kernels[f"{scope}/conv3"] = (1, 1, width, 4 * width)
            depth = 4 * width
    weights = {}
    for scope, shape in kernels.items():
        weights[f"{scope}/weights"] = (data.floats(*shape) - 0.5) / 10
        for name, value in {"gamma": 1, "beta": 0, "moving_mean": 0, "moving_variance": 1}.items():
            weights[f"{scope}/BatchNorm/{name}"] = np.full(shape[-1], value, np.float32)
    names = [f"resnet_v1_101/{name}" for name in weights]
    slices, tensors = [""] * len(names), list(weights.values())
    tf.raw_ops.SaveV2(prefix=path, tensor_names=names, shape_and_slices=slices, tensors=tensors)


def prepare() -> str:
    for person in range(2):
        data.images(f"data/labeled/train/{person:04}_{{:02}}.jpg", 2, 32, 32, 3)
    _resnet_101("./resnet_v1_101.ckpt")
    data.file("out/model.ckpt")
    flags = "--data_dir=data --logs_dir=out/ --batch_size=4 --ID_num=2 --IMG_PER_ID=2"
    return f"python RES.py {flags} --max_steps=1"
