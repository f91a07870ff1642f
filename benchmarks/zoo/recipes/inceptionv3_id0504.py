from benchmarks.zoo import data


def prepare() -> str:
    data.imagenet("data/train-0", "data/validation-0")
    flags = "--data_dir=data --batch_size=2 --num_classes=10 --max_epochs=1"
    return f"python train.py {flags} --max_train_steps=2 --iterations_per_loop=1"
