from benchmarks.zoo import data


def prepare() -> str:
    data.records("data/all", ({"image": data.encoded(64, 64, 3), "target": i} for i in range(4)))
    paths = "--train_tfrecords=data/all --val_tfrecords=data/all"
    sizes = "--batch_size=2 --complexity_scale_factor=0.25"
    steps = "--num_epochs=1 --steps_per_epoch=3 --validation_steps=1"
    return f"python train.py {paths} {sizes} {steps}"
