import json

from benchmarks.zoo import data


def coco() -> None:
    box = {"xmin": 0.1, "ymin": 0.1, "xmax": 0.9, "ymax": 0.9}
    example = {f"image/object/bbox/{side}": value for side, value in box.items()} | {
        "image/encoded": data.encoded(128, 128, 3),
        "image/source_id": "1",
        "image/height": 128,
        "image/width": 128,
        "image/object/class/label": 1,
        "image/object/area": 1e4,
        "image/object/is_crowd": 0,
        "image/object/mask": data.encoded(128, 128, format="PNG", below=2),
    }
    data.records("data/train", [example] * 4)


def prepare() -> str:
    import tensorflow as tf

    coco()
    # The script cannot start without a checkpoint, but it can take just one variable from it.
    bias = "rpn_head/rpn/bias"
    tf.raw_ops.SaveV2(
        prefix="data/start", tensor_names=[bias], shape_and_slices=[""], tensors=[tf.zeros(256)]
    )
    thing = {"id": 1, "image_id": 1, "category_id": 1, "iscrowd": 0, "area": 1e4}
    thing |= {"bbox": [13, 13, 102, 102], "segmentation": [[13, 13, 115, 13, 115, 115]]}
    truth = {"images": [{"id": 1, "height": 128, "width": 128}], "annotations": [thing]}
    data.lines("data/val.json", [json.dumps(truth | {"categories": [{"id": 1}]})])
    settings = {
        "training_file_pattern": "data/train",
        "validation_file_pattern": "data/train",
        "val_json_file": "data/val.json",
        "warm_start_path": "data/start",
        "skip_checkpoint_variables": f"(?!{bias}$)",
        "short_side": 128,
        "long_side": 128,
        "batch_size_per_im": 16,
        "test_rpn_post_nms_topn": 16,
        "test_detections_per_image": 4,
        "total_steps": 2,
        "iterations_per_loop": 1,
        "eval_samples": 1,
    }
    data.lines("small.yaml", [json.dumps(settings)])
    flags = "--mode=train_and_eval --config_file=small.yaml --model_dir=out --train_batch_size=1"
    return f"python mask_rcnn_main.py {flags}"
