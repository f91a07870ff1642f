import json

import h5py

from benchmarks.zoo import data

PACKAGES = ["ipywidgets", "transformers==4.46.3"]


def prepare() -> str:
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *"w0123456789"]
    data.lines("data/pretrain_model/vocab.json", [json.dumps({t: i for i, t in enumerate(tokens)})])
    data.lines("data/pretrain_model/merges.txt", ["#version: 0.2"])
    with h5py.File("data/pretrain_model/tf_model.h5", "w") as weights:  # All then start at random.
        weights.attrs["layer_names"] = [b"none"]
        weights.create_group("none")
    names = ["id", "question_title", "question_body", "a", "b", "answer", *map(str, range(35))]
    data.lines("data/train.csv", [",".join(names), ",".join(["w1"] * 11 + ["0.5"] * 30)])
    return (
        "HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1 USE_TORCH=0 python3 "
        "q-a-labeling-bert-base-huggingface-transformer.py --train_epochs=1 --batch_size=1"
    )
