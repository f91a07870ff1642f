from benchmarks.zoo import data


def prepare() -> str:
    data.images("data/train/a/{}.png", 4, 32, 32, 3)
    return "python imle_dataset.py --data_path=data --epochs=1 --batch_size=2"
