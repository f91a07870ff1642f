from benchmarks.zoo import data


def prepare() -> str:
    examples = [{"image": data.pixels(3072).tobytes(), "label": index} for index in range(10)]
    for split in ("train", "test"):
        data.records(f"data/{split}.tfrecords", examples)
    return "python Incetpion_V3.py --dataset_dir=data"
