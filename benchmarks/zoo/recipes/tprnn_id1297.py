import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    for subject in (1, 5, 6, 7, 8, 9, 11):
        for take in (1, 2):
            poses = data.floats(400, 99)
            poses[:, 54:] = 0  # The model expects exactly 54 columns to vary.
            np.savetxt(data.file(f"data/S{subject}/walking_{take}.txt"), poses, "%.4f", ",")
    return (
        "cd post_tprnn_npu_code_chun && python tprnn_train_human.py --locals_dir=../data"
        " --model_dir=out --action=walking --iterations=3 --batch_size=2 --rnn_size=8"
        " --seq_length_in=6 --seq_length_out=4"
    )
