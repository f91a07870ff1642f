from benchmarks.zoo import data


def prepare() -> str:
    data.imagenet("data/train-0", "data/validation-0")
    return (
        "python train.py --data_dir=data --mode=train --batch_size=2 --num_classes=5"
        " --max_train_steps=2 --iterations_per_loop=1"
    )
