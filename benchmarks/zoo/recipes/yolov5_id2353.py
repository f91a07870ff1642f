from benchmarks.zoo import data


def prepare() -> str:
    paths = data.images("small/{}.jpg", 4, 64, 64, 3)
    data.lines("small/train.txt", (f"{path} 10,10,40,50,1" for path in paths))
    return (
        "python3 yolo/train.py --train_annotations_dir=small/train.txt --n_epochs=3 --batch_size=2 "
        "--yaml_dir=yolo/configs/yolo-m-mish.yaml --log_dir=logs --checkpoint_dir=out --img_size=64"
    )
