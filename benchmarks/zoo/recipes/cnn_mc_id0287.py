from benchmarks.zoo import data


def prepare() -> str:
    # Each side of the split must hold more than a batch of 50.
    for kind in ("pos", "neg"):
        data.lines(f"data/rt-polarity.{kind}", (data.sentence() for _ in range(70)))
    return "python main-npu.py"
