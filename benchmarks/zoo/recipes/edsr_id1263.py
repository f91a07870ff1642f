from benchmarks.zoo import data


def prepare() -> str:
    data.images("dataset/train/{}.png", 3, 96, 96, 3)
    data.image("dataset/valid/0.png", 96, 96, 3)
    return "python train.py --num_blocks=1 --num_filters=8 --batch_size=1 --train_steps=1"
