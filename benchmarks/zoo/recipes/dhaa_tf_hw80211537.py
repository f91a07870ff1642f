import numpy as np

from benchmarks.zoo import data


def _pretrained(folder: str) -> None:
    """Random weights for all but the output layers, which the script requires."""
    import tensorflow as tf

    weights = {}

    def layer(name: str, norm: str, *shape: int) -> None:
        kind = "conv2d" if len(shape) == 4 else "dense"
        weights[f"{name}/{kind}/kernel"] = (data.floats(*shape) - 0.5) / 10
        for part, value in {"gamma": 1, "beta": 0, "moving_mean": 0, "moving_variance": 1}.items():
            weights[f"{norm}/{part}"] = np.full(shape[-1], value, np.float32)

    def stage(name: str, given: int, width: int) -> None:
        layer(f"{name}/0/downsample/0", f"{name}/0/downsample/1", 1, 1, given, width)
        for block, index in ((0, 1), (0, 2), (1, 1), (1, 2)):
            layer(f"{name}/{block}/conv{index}", f"{name}/{block}/bn{index}", 3, 3, given, width)
            given = width

    layer("conv1", "bn1", 7, 7, 3, 64)
    stage("layer1", 64, 64)
    for branch in (kind + number for kind in "glh" for number in "123"):
        is_hybrid = branch.startswith("h")
        if not is_hybrid:
            stage(f"layer2_{branch}", 64, 128)
        stage(f"layer3_{branch}", 256 if is_hybrid else 128, 256)
        stage(f"layer4_{branch}", 256, 512)
        layer(f"{branch}_reduce//conv1", f"{branch}_reduce//conv1/bn", 1, 1, 512, 128)
        layer(f"{branch}_reduce//fc", f"{branch}_reduce//fc/bn", 128, 128)
    data.lines(f"{folder}/checkpoint", ['model_checkpoint_path: "model"'])
    tf.raw_ops.SaveV2(
        prefix=f"{folder}/model",
        tensor_names=list(weights),
        shape_and_slices=[""] * len(weights),
        tensors=list(weights.values()),
    )


def prepare() -> str:
    _pretrained("data/pretrain")
    for path in data.images("data/Cropped_91_145/{}.jpg", 4, 224, 224, 3):
        data.lines(f"{path}.SDMshape2", (f"0 {x} {y}" for x, y in data.floats(25, 2) * 224))
    data.lines(
        "data/txt/pts_txt/morph_pts_80-20_train.txt", (f"{i}.jpg {20 + i}" for i in range(4))
    )
    flags = "--data_url=data/ --train_url=out --batch_size=2 --check_point=1 --max_nrof_epochs=1"
    return f"python train_FaceAge_bare.py {flags}"
