from benchmarks.zoo import data

PACKAGES = ["imgaug"]


def prepare() -> str:
    data.cifar10("cifar")
    return "python train.py --lr 0.001 --batch_size 2 --epochs 1 --load_pretrain 0"
