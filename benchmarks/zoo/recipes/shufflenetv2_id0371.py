from benchmarks.zoo import data


def prepare() -> str:
    row = {"image": data.encoded(64, 64, 3), "xmin": 0.1, "ymin": 0.1, "xmax": 0.9, "ymax": 0.9}
    data.records("data/0.tfrecords", [row | {"label": label} for label in range(4)])
    flags = "--train_data_dir=data --eval_data_dir=data --train_batch_size=2 --eval_batch_size=2"
    flags += " --max_train_step=4 --iterations_per_loop=1"
    return f"python train.py --mode=train_and_evaluate {flags}"
