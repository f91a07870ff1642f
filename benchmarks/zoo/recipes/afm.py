from benchmarks.zoo import data


def prepare() -> str:
    rows = [f"{i % 2 * 2 - 1} {i % 3}:1 {3 + i % 4}:1 {7 + i % 5}:1" for i in range(12)]
    for part in ("train", "validation", "test"):
        data.lines(f"afm_tf_hw49819254/data/ml-tag/ml-tag.{part}.libfm", rows)
    flags = "--epoch=1 --pretrain=-1 --batch_size=4 --hidden_factor1=8"
    return f"cd afm_tf_hw49819254/code && python AFM_NPU.py {flags}"
