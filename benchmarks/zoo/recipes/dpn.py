import numpy as np
import tensorflow.compat.v1 as tf

from benchmarks.zoo import data

_FOLDER = "DPN_ID1636_for_TensorFlow"


def _checkpoint(path: str) -> None:
    """The script restores every variable, the optimizer's too."""
    values = {"upsample/Variable": np.array(0.5), "upsample/Variable_1": np.array(0.5)}

    def layer(kernel: str, norm: str, size: int, inputs: int, outputs: int) -> None:
        noise = data.floats(size, size, inputs, outputs) - 0.5
        values[kernel] = noise / (size * inputs**0.5)
        for name, value in (("beta", 0), ("moving_mean", 0), ("moving_variance", 1)):
            values[f"{norm}/{name}"] = np.full(outputs, value)

    inputs = 3
    for block, (count, outputs) in enumerate([(2, 64), (2, 128), (3, 256), (3, 512), (3, 512)], 1):
        for index in range(1, count + 1):
            scope = f"vgg_16/conv{block}/conv{block}_{index}"
            layer(f"{scope}/weights", f"{scope}/BatchNorm", 3, inputs, outputs)
            inputs = outputs
    for suffix, plain, slim in (
        ("", (3, 512, 512), (1, 1024, 21)),
        ("_1", (3, 512, 2048), (9, 21, 105)),
        ("_2", (1, 2048, 1024), (1, 21, 21)),
    ):
        scope, norm = f"upsample/conv2d{suffix}", f"upsample/batch_normalization{suffix}"
        layer(f"{scope}/kernel", norm, *plain)
        values |= {f"{scope}/bias": np.zeros(plain[2]), f"{norm}/gamma": np.ones(plain[2])}
        layer(f"upsample/Conv{suffix}/weights", f"upsample/Conv{suffix}/BatchNorm", *slim)
    for name in [name for name in values if "moving" not in name]:
        values[f"{name}/Adam"] = values[f"{name}/Adam_1"] = np.zeros_like(values[name])
    values |= {"beta1_power": np.array(0.9), "beta2_power": np.array(0.999)}
    tensors = [tf.constant(value, tf.float32) for value in values.values()]
    tf.raw_ops.SaveV2(
        prefix=path, tensor_names=list(values), shape_and_slices=[""] * len(values), tensors=tensors
    )


def prepare() -> str:
    example = {"height": 64, "width": 64, "channels": 3, "image": data.pixels(64, 64, 3).tobytes()}
    example |= {"label": (data.pixels(64, 64, 3) % 21).tobytes(), "mask": b"\1" * (64 * 64 * 24)}
    data.records(f"{_FOLDER}/train.tfrecords", [example] * 2)
    _checkpoint(f"{_FOLDER}/pre_model/model")
    flags = "--model_path=pre_model/model --data_path=train.tfrecords --model_save=model_save"
    return f"cd {_FOLDER} && python train_npu.py {flags} --image_num=2 --batch_size=1 --epoch=1"
