import json

from benchmarks.zoo import data
from benchmarks.zoo.recipes.mask_rcnn_for_tensorflow import coco


def prepare() -> str:
    coco()
    settings = {
        "training_file_pattern": "data/train",
        "backbone": "resnet50",
        "checkpoint": "",
        "image_size": [128, 128],
        "batch_size_per_im": 16,
        "train_batch_size": 1,
        "total_steps": 3,
        "npu_loss_scale": 256,
    }
    data.lines("small.yaml", [json.dumps(settings)])
    flags = "--mode=train --config_file=small.yaml --model_dir=out --num_gpus=1"
    return f"python FasterRcnn/mask_rcnn_main.py {flags} --eval_after_training=False"
