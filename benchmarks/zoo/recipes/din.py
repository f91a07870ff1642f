import pickle

from benchmarks.zoo import data


def prepare() -> str:
    import pandas as pd

    reviews = [(user, 1 + user + time, time) for user in range(8) for time in range(6)]
    with data.file("din_tf_allenyzx/raw_data/remap.pkl").open("wb") as file:
        for part in (pd.DataFrame(reviews), [item % 3 for item in range(20)], (8, 20, 3, 48)):
            pickle.dump(part, file)
    data.file("din_tf_allenyzx/checkpoint/model.ckpt")
    flags = "--batch_size=8 --dnn_dropout=0 --max_steps=2 --save_checkpoint_steps=2"
    return f"cd din_tf_allenyzx && python npu_train.py {flags}"
