import json

import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    news = (f"N{i}\tnews\tlocal\t{data.sentence()}\t{data.sentence()}\t\t\t" for i in range(6))
    data.lines("data/train/news.tsv", news)
    data.lines("data/train/behaviors.tsv", ["1\tU0\t0\tN0 N1 N2\tN3-1 N4-0 N5-0"] * 8)
    np.save(data.file("data/utils/embedding_all.npy"), data.floats(51, 8))
    data.pickled("data/utils/word_dict_all.pkl", {f"w{i}": i + 1 for i in range(50)})
    for name, key in (("uid2index", "U0"), ("vert_dict", "news"), ("subvert_dict", "local")):
        data.pickled(f"data/utils/{name}.pkl", {key: 1})
    sizes = ["title_size", "body_size", "his_size", "vert_num", "subvert_num", "filter_num"]
    sizes += ["word_emb_dim", "vert_emb_dim", "subvert_emb_dim", "attention_hidden_dim"]
    model = {"model_type": "naml", "data_format": "naml", "loss": "cross_entropy_loss"}
    model |= {"cnn_activation": "relu", "dense_activation": "relu"}
    numbers = dict.fromkeys(sizes, 8) | {"npratio": 2, "window_size": 3, "dropout": 0.2}
    data.lines("data/utils/naml.yaml", [json.dumps({"model": model | numbers})])
    flags = "--data_path=data --model_path=out --batch_size=2 --max_steps=3"
    return f"python recommenders-master/examples/00_quick_start/naml_MIND.py {flags}"
