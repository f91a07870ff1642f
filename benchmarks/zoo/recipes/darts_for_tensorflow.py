import json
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
    examples = Path("automl/examples/nas/darts_cnn")
    data.cifar10("automl/cifar", count=4, binary=True)
    model = json.loads((examples / "darts_cifar10.json").read_text())
    cells = ["PreOneStem", "normal", "reduce", "reduce"]
    model["super_network"].update(network=cells, init_channels=4, auxiliary_layer=2)
    data.lines("automl/small.json", [json.dumps(model)])
    settings = yaml.safe_load((examples / "darts_tf.yml").read_text())
    step = settings["fully_train"]
    step["model"]["model_desc_file"] = "small.json"
    step["trainer"]["epochs"] = 1
    step["dataset"]["common"].update(data_path="cifar", batch_size=2)
    step["dataset"].update(train={"num_images": 6}, val={"num_images": 2})
    data.lines("automl/small.yml", [yaml.safe_dump(settings)])
    return "cd automl && PYTHONPATH=$PYTHONPATH:$PWD python examples/run_example.py small.yml"
