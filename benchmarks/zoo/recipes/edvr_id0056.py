import json

from benchmarks.zoo import data

PACKAGES = ["yacs"]


def prepare() -> str:
    data.images("data/reds/images/000/lq/{:08d}.png", 8, 24, 24, 3)
    data.images("data/reds/images/000/gt/{:08d}.png", 8, 96, 96, 3)
    index = {"prefix": False, "x4_folder": "lq", "gt_folder": "gt", "videos": [{"name": "000"}]}
    data.lines("data/reds/sets/train.json", [json.dumps(index)])
    return (
        "python tools/main.py --config-file configs/edvr.yaml data.num_threads 1"
        " data.train_batch_size 1 data.train_in_size 16,16 edvr.mid_channels 8"
        " edvr.num_blocks_extraction 1 edvr.num_blocks_reconstruction 1"
        " solver.checkpoint_interval 2 solver.print_interval 1 solver.lr_schedule.total_steps 3,"
    )
