import numpy as np

from benchmarks.zoo import data

FOLDER = "GFLmser_ID0206_for_TensorFlow"


def prepare() -> str:
    sides = {"input_img": 64, "lr_img": 16, "hr_img": 64}
    faces = {name: data.floats(4, side, side, 3) for name, side in sides.items()}
    for name in ("train/G_0", "test/0"):
        np.save(data.file(f"{FOLDER}/data/{name}.npy"), np.array(faces))
    np.save(f"{FOLDER}/data/train/D_wider_lnew.npy", data.floats(4, 16, 16, 3))
    return f"cd {FOLDER} && python main_li.py --batch_size=2 --epochs=1 --print_interval=2"
