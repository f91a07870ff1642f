from benchmarks.zoo import data

PACKAGES = ["seaborn"]


def prepare() -> str:
    for subject in range(101, 110):
        rows = (" ".join(map(str, [i, 1 + i // 200, *data.floats(52)])) for i in range(400))
        data.lines(f"data/raw/pamap2/PAMAP2_Dataset/Protocol/subject{subject}.dat", rows)
    return "python3 main.py --train --dataset=pamap2 --epochs=1 --batch_size=4"
