from benchmarks.zoo import data


def prepare() -> str:
    for part in ("train", "valid", "test"):
        data.images(f"small/dataset/{part}/{{0}}/a.jpg", 2, 32, 32, 3)
    return "python3 train.py --dataset_dir=small --batch_size=2"
