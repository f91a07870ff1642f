import json

from benchmarks.zoo import data


def prepare() -> str:
    contents = {
        "76images": data.pixels(16, 76, 76, 3).tolist(),
        "char-CNN-RNN-embeddings": data.floats(16, 4, 32).tolist(),
        "filenames": ["bird"] * 16,
        "class_info": list(range(16)),
    }
    for split in ("train", "test"):
        for name, content in contents.items():
            data.pickled(f"Data/birds/{split}/{name}.pickle", content)
    data.lines("Data/birds/text_c10/bird.txt", (data.sentence() for _ in range(4)))
    settings = {
        "TRAIN": {"BATCH_SIZE": 8, "NUM_COPY": 2, "MAX_EPOCH": 1, "SNAPSHOT_INTERVAL": 2},
        "GAN": {"EMBEDDING_DIM": 8, "DF_DIM": 8, "GF_DIM": 8},
    }
    data.lines("small.yml", [json.dumps(settings)])
    return "python stageI/run_exp.py --cfg small.yml"
