from benchmarks.zoo import data


def prepare() -> str:
    rows = ([i % 2, *data.pixels(13), *(f"c{n % 5}" for n in data.pixels(26))] for i in range(80))
    data.lines("train.txt", ("\t".join(map(str, row)) for row in rows))
    return "python3 train.py --epochs=2 --batch_size=32"
