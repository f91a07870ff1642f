from benchmarks.zoo import data


def prepare() -> str:
    data.images("maps/train/{}.jpg", 4, 256, 512, 3)
    data.images("maps/val/{}.jpg", 1, 256, 512, 3)
    # The evaluation after training would download this file if it were missing.
    data.file("weights/net-lin_alex_v0.1.pb").touch()
    return "python main.py --data_path=maps --output_path=out"
