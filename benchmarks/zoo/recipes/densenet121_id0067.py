from benchmarks.zoo import data


def prepare() -> str:
    data.imagenet("data/train-0", "data/validation-0")
    flags = "--batch_size=2 --max_train_steps=3 --iterations_per_loop=1"
    return f"python train.py --mode=train --data_dir=data {flags}"
