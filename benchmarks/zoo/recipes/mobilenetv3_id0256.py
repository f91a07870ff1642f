import json
from pathlib import Path

from benchmarks.zoo import data


def prepare() -> str:
    for split in ("train", "eval"):
        for label in "ab":
            data.images(f"data/{split}/{label}/{{}}.jpg", 2, 64, 64, 3)
    config = Path("config/config.json")
    small = {"height": 64, "width": 64, "epochs": 1}
    config.write_text(json.dumps(json.loads(config.read_text()) | small))
    return "python train_cls-npu.py"
