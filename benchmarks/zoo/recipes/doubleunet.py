import h5py

from benchmarks.zoo import data


def prepare() -> str:
    for split in ("train", "val"):
        with h5py.File(data.file(f"data/cvcdb_{split}.h5"), "w") as file:
            file["images"] = data.pixels(2, 256, 320, 3)
            file["labels"] = data.pixels(2, 256, 320) % 2
    flags = "--data_path=data --is_training=True --img_num=2 --batch_size=1 --epochs=1"
    return f"python doubleunet_ID0180_for_TensorFlow/train.py {flags}"
