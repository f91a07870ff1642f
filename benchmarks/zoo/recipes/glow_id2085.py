from benchmarks.zoo import data

PACKAGES = ["toposort"]


def prepare() -> str:
    # Records, because Keras would download the default data set, CIFAR-10.
    for split in ("train", "validation"):
        examples = (
            {"shape": [32, 32, 3], "data": data.pixels(32, 32, 3).tobytes(), "label": label}
            for label in range(8)
        )
        data.records(f"data/{split}/{split}-r05-s-0000-of-0001.tfrecords", examples)
    return (
        "python train.py --problem=imagenet-oord --data_dir=data --image_size=32 --width=8"
        " --depth=1 --n_levels=2 --n_batch_train=4 --n_batch_init=4 --n_train=12 --n_test=4"
        " --epochs=2 --epochs_full_valid=1"
    )
