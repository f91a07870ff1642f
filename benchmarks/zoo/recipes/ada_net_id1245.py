from benchmarks.zoo import data


def prepare() -> str:
    for name in ("labeled_train", "unlabeled_train", "test"):
        examples = ({"image": data.floats(3072), "label": label} for label in range(10))
        data.records(f"data/seed1/{name}.tfrecords", examples)
    # The judge ends it before the evaluation, which has a fixed 10,000 images.
    return "python train_svhn.py --data_dir=data --batch_size=2 --ul_batch_size=2"
