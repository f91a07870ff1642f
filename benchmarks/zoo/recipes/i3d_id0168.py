import numpy as np

from benchmarks.zoo import data

BROKEN = "never initializes the variables that its checkpoint does not restore"
PACKAGES = ["dm-sonnet==1.36", "tensorflow-probability==0.25.0"]

_WIDTHS = {
    "3b": (64, 96, 128, 16, 32, 32),
    "3c": (128, 128, 192, 32, 96, 64),
    "4b": (192, 96, 208, 16, 48, 64),
    "4c": (160, 112, 224, 24, 64, 64),
    "4d": (128, 128, 256, 24, 64, 64),
    "4e": (112, 144, 288, 32, 64, 64),
    "4f": (256, 160, 320, 32, 128, 128),
    "5b": (256, 160, 320, 32, 128, 128),
    "5c": (384, 192, 384, 48, 128, 128),
}


def _weights() -> dict[str, np.ndarray]:
    units = {
        "Conv3d_1a_7x7": (7, 3, 64),
        "Conv3d_2b_1x1": (1, 64, 64),
        "Conv3d_2c_3x3": (3, 64, 192),
    }
    channels = 192
    for block, (a, b, c, d, e, f) in _WIDTHS.items():
        branch = f"Mixed_{block}/Branch_"
        units[f"{branch}0/Conv3d_0a_1x1"] = (1, channels, a)
        units[f"{branch}1/Conv3d_0a_1x1"] = (1, channels, b)
        units[f"{branch}1/Conv3d_0b_3x3"] = (3, b, c)
        units[f"{branch}2/Conv3d_0a_1x1"] = (1, channels, d)
        units[f"{branch}2/Conv3d_0{'a' if block == '5b' else 'b'}_3x3"] = (3, d, e)
        units[f"{branch}3/Conv3d_0b_1x1"] = (1, channels, f)
        channels = a + c + e + f
    units["Logits/Conv3d_0c_1x1"] = (1, channels, 400)
    weights = {"Logits/Conv3d_0c_1x1/conv_3d/b": data.floats(400)}
    for name, (side, inputs, outputs) in units.items():
        weights[f"{name}/conv_3d/w"] = (data.floats(side, side, side, inputs, outputs) - 0.5) / 20
        for statistic in ("beta", "moving_mean", "moving_variance"):
            weights[f"{name}/BatchNorm/{statistic}"] = data.floats(outputs)
    return weights


def prepare() -> str:
    import tensorflow.compat.v1 as tf

    data.image("data/clip/frame000001.jpg", 256, 256, 3)
    data.lines("data/ucf101/rgb.txt", (f"v{index} ../data/clip 1 {index}" for index in range(7)))
    data.lines("data/ucf101/testlist01.txt", ["action/v6.avi"])
    weights = _weights()
    tf.raw_ops.SaveV2(
        prefix=str(data.file("data/checkpoints/rgb_imagenet_up/model_up.ckpt")),
        tensor_names=[f"RGB/inception_i3d/{name}" for name in weights],
        shape_and_slices=[""] * len(weights),
        tensors=list(weights.values()),
    )
    return "cd code && python finetune_new_bn.py --dataset=ucf101 --mode=rgb --split=1"
