from benchmarks.zoo import data


def prepare() -> str:
    rows = (f"{i // 4};{i % 11};2016-05-{24 + i // 40}" for i in range(120))
    data.lines("train-item-views.csv", ["sessionId;itemId;eventdate", *rows])
    return "python3 train.py --epochs=2 --batch_size=8 --steps_per_epoch=3"
