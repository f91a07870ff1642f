from benchmarks.zoo import data


def prepare() -> str:
    rows = [[*data.pixels(10), *data.pixels(44) % 2, 1 + index % 7] for index in range(64)]
    for split in ("train", "val", "test"):
        data.lines(f"data/{split}_covertype.csv", (",".join(map(str, row)) for row in rows))
    # Of the two experiments, this is the one that was ported.
    return "python -m test_experiment_covertype"
