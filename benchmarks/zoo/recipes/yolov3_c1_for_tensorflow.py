from benchmarks.zoo import data


def prepare() -> str:
    rows = [f"{path} 10,10,50,50,1" for path in data.images("voc/{}.jpg", 12, 64, 64, 3)]
    data.lines("data/dataset/voc_train.txt", rows)
    data.lines("data/dataset/voc_test.txt", rows[:2])
    return "python train.py"
