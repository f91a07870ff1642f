import json

from benchmarks.zoo import data


def prepare() -> str:
    face = {"image/encoded": data.encoded(64, 64, 3)}
    face |= {"image/ageclass/label": 3, "image/genderclass/label": 1}
    data.records("faces/fold/train.tfrecord", [face] * 4)
    for task, labels in (("age", 8), ("gender", 2)):
        summary = {"nlabels": labels, "train_counts": 4}
        data.lines(f"faces/fold/md{task}.json", [json.dumps(summary)])
    return "python train.py --data_dir=faces/fold --max_steps=3 --batch_size=2"
