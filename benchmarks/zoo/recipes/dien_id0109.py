from benchmarks.zoo import data


def prepare() -> str:
    for kind in ("uid", "mid", "cat"):
        data.pickled(f"{kind}_voc.pkl", {f"w{index}": index for index in range(50)})
    for name in ("item-info", "reviews-info"):
        data.lines(name, (f"w{index}\tw{index}" for index in range(50)))
    rows = []
    for index in range(128):
        histories = (data.sentence().replace(" ", "\x02") for _ in range(2))
        rows.append("\t".join([str(index % 2), *data.sentence(3).split(), *histories]))
    for split in ("train", "test"):
        data.lines(f"local_{split}_splitByUser", rows)
    return "python script/train.py train DIEN"
