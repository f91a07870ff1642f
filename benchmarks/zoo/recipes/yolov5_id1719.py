from pathlib import Path

from benchmarks.zoo import data

PACKAGES = ["tabulate"]


def prepare() -> str:
    paths = data.images("small/{}.jpg", 4, 64, 64, 3)
    data.lines("small/train2017.txt", (f"{Path(path).resolve()} 10,10,40,50,1" for path in paths))
    with open("core/config.py", "a") as config:
        config.write("\n__C.TRAIN.INPUT_SIZE = 64\n")
    return (
        "mkdir -p test/output/0 && cd test/output/0 && python3 ../../../train.py --model=yolov5m "
        "--weights= --batch_size=2 --stage1_epoch=0 --stage2_epoch=1 --train_worker_num=1 --perf=2 "
        "--data_path=../../../small --anno_converted=../../../small/train2017.txt"
    )
