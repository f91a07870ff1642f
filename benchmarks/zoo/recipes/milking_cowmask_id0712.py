import json

from benchmarks.zoo import data

PACKAGES = ["tensorflow-datasets==3.2.1"]


def prepare() -> str:
    # Without this version's folder, tensorflow-datasets would look for it in the cloud.
    folder, sizes = "dataset/cifar10/3.0.2", {"train": 50_000, "test": 10}
    images = [data.encoded(32, 32, 3, format="PNG", below=4) for _ in range(10)]
    for split, size in sizes.items():
        rows = ({"id": "a", "image": images[i % 10], "label": i % 10} for i in range(size))
        data.records(f"{folder}/cifar10-{split}.tfrecord-00000-of-00001", rows)
    splits = [{"name": split, "shardLengths": [size]} for split, size in sizes.items()]
    info = {"name": "cifar10", "version": "3.0.2", "splits": splits}
    data.lines(f"{folder}/dataset_info.json", [json.dumps(info)])
    # The script takes 48,000 off the steps of an epoch, so only a batch of 1 leaves any.
    return "python train.py --dataset_path=dataset --batch_size=1 --num_epochs=1"
