from benchmarks.zoo import data


def prepare() -> str:
    data.imagenet("data/train-0", "data/validation-0")
    flags = "--data_dir=data --batch_size=1 --max_train_steps=3 --iterations_per_loop=1"
    return f"python train.py {flags}"
