from benchmarks.zoo import data


def prepare() -> str:
    folder = "CharCNN_tf_huangjinsai"
    for split in ("train", "val"):
        rows = (f"{label}\t{data.sentence()}" for label in ("体育", "财经"))
        data.lines(f"{folder}/data/thucnews/thucnews.{split}.txt", rows)
    return f"cd {folder} && python run_cnn.py train"
