from benchmarks.zoo import data


def prepare() -> str:
    # A record holds 1,000 samples.
    record = {
        "label": data.floats(1000).round(),
        "feat_ids": data.pixels(26000),
        "feat_wts": data.floats(13000),
    }
    for part in ("train", "test"):
        data.records(f"data/{part}.tfrecord", [record] * 4)
    flags = "--data_dir=data --model_dir=out --batch_size=1000 --max_steps=3"
    return f"python widedeep_host1p_smoke/host_widedeep_1p_prec.py {flags}"
