import json

from benchmarks.zoo import data

PACKAGES = ["pycocotools"]


def prepare() -> str:
    thing = {"image_id": 0, "category_id": 1, "iscrowd": 0}
    thing |= {"segmentation": [[16, 16, 48, 16, 48, 48, 16, 48]]}
    annotations = {
        "images": [{"id": 0, "height": 64, "width": 64}],
        "categories": [{"id": 1, "name": "thing"}],
        "annotations": [thing | {"id": index} for index in range(4)],
    }
    for split in ("train2017", "val2017"):
        data.image(f"data/{split}/{0:012d}.jpg", 64, 64, 3)
        data.lines(f"data/annotations/instances_{split}.json", [json.dumps(annotations)])
    return (
        "python osmn_coco_pretrain.py --data_path data --model_save_path out --im_size 64 64"
        " --batch_size 1 --training_iters 2 --display_iters 1"
        " --no_visual_modulator --seg_model_path ''"
    )
