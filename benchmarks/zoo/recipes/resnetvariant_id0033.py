from pathlib import Path

import yaml

from benchmarks.zoo import data

PACKAGES = [
    "distributed",
    "mmcv-lite",
    "pareto",
    "py-dag",
    "tensorboardX",
    "tf-models-official==0.0.3.dev1",
]


def prepare() -> str:
    data.imagenet("data/train/train-0", "data/val/val-0")
    path = Path("automl/examples/nas/backbone_nas/backbone_nas_tf.yml")
    settings = yaml.safe_load(path.read_text())
    step = settings["fully_train"]
    step["trainer"]["epochs"] = 1
    backbone = step["model"]["model_desc"]["backbone"]
    backbone.update(base_channel=8, doublechannel=[0, 1], downsample=[0, 1])
    common = step["dataset"]["common"]
    common.update(data_path="data", image_size=64, batch_size=2, num_parallel_batches=1)
    step["dataset"].update(train={"num_images": 40}, val={"num_images": 2})
    path.write_text(yaml.safe_dump(settings))
    return "PYTHONPATH=$PYTHONPATH:$PWD/automl python automl/examples/run_example.py"
