from benchmarks.zoo import data


def prepare() -> str:
    words = [f"w{index}" for index in range(50)]
    for name in ("uid", "mid", "cat"):
        data.pickled(f"{name}_voc.pkl", {word: index for index, word in enumerate(words)})
    for name in ("item-info", "reviews-info"):
        data.lines(name, (f"{word}\t{word}" for word in words))
    rows = []
    for index in range(128):
        history = data.sentence().replace(" ", "\x02")
        rows.append("\t".join([str(index % 2), *data.sentence(3).split(), history, history]))
    for split in ("train", "test"):
        data.lines(f"local_{split}_splitByUser", rows)
    return "python script/train.py train DIEN 3 train"
