from benchmarks.zoo import data


def prepare() -> str:
    data.lines("data/classes/yymnist.names", range(10))
    data.lines("data/anchors/basline_anchors.txt", [",".join(["2,3,4,4,5,6"] * 3)])
    paths = data.images("data/dataset/train/{}.jpg", 1, 416, 416, 3)
    data.lines("data/dataset/yymnist_train.txt", (f"{path} 100,100,200,220,1" for path in paths))
    return "python3 train.py --dataset_dir=. --batch_size=1"
