from benchmarks.zoo import data


def prepare() -> str:
    splits = ("in_tr", "in_val", "ood_val")
    for split in splits:
        rows = ({"x": " ".join(map(str, row)), "y": 0} for row in data.pixels(100, 8) % 4)
        data.records(f"data/{split}/{split}.tfrecord", rows)
    folders = " ".join(f"--{split}_data_dir=data/{split}" for split in splits)
    # The graph fixes the batch at 100.
    return (
        f"python generative.py {folders} --out_dir=out --seq_len=8 --hidden_lstm_size=8"
        " --num_steps=3 --val_freq=2 --mutation_rate=0.0 --reg_weight=0.0"
    )
