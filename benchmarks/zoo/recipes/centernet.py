import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    example = {
        "id": "0.jpg",
        "image": data.encoded(128, 128, 3),
        "shape": np.int32([128, 128, 3]).tobytes(),
        "ground_truth": np.float32([20, 100, 20, 100, 1]).tobytes(),
    }
    data.records("dataset/VOC/tfrecord/train2007/0.tfrecord", [example] * 4)
    settings = [
        "from config.task.cfg_centernet_voc_object_detection import *",
        "BATCH_SIZE = 2",
        "RESIZE_IMG_SHAPE[:] = 128, 128",
    ]
    data.lines("src/config/task/small.py", settings)
    flags = "--platform=config.platform.cfg_ascend --task=config.task.small"
    variables = "PRJPATH=$PWD PYTHONPATH=$PYTHONPATH:$PWD/src"
    return f"{variables} python src/test/test_centernet.py {flags}"
