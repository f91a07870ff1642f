import h5py
import numpy as np

from benchmarks.zoo import data

BROKEN = "uses the undefined name merged_summary after its first step"


def _resnet50() -> dict[str, list[np.ndarray]]:
    layers, channels = {}, 64
    for stage, blocks in enumerate(("abc", "abcd", "abcdef", "abc"), 2):
        width = 16 << stage
        for block in blocks:
            kernels = {
                "2a": (1, 1, channels, width),
                "2b": (3, 3, width, width),
                "2c": (1, 1, width, 4 * width),
            }
            if block == "a":
                kernels["1"] = (1, 1, channels, 4 * width)
            for branch, shape in kernels.items():
                name, vector = f"{stage}{block}_branch{branch}", data.floats(shape[-1])
                layers[f"res{name}"] = [(data.floats(*shape) - 0.5) / 20, vector]
                layers[f"bn{name}"] = [vector] * 4
            channels = 4 * width
    return layers


def prepare() -> str:
    data.imagenet(*(f"data/google-landmark/tfrecord/{name}-0" for name in ("train", "validation")))
    layers = _resnet50()
    with h5py.File("data/resnet50_weights_tf_dim_ordering_tf_kernels_notop.h5", "w") as file:
        file.attrs["layer_names"] = np.array(list(layers), "S")
        for name, weights in layers.items():
            named = {str(index): weight for index, weight in enumerate(weights)}
            group = file.create_group(name)
            group.update(named)
            group.attrs["weight_names"] = np.array(list(named), "S")
    return (
        "python train.py --data_path=data --output_path=out --batch_size=2 --image_size=65"
        " --max_iters=2"
    )
