import h5py

from benchmarks.zoo import data


def prepare() -> str:
    for kind in ("NOISY", "GT"):
        for shot in ("010", "011"):
            with h5py.File(data.file(f"dataset/0001/0001_{kind}_RAW_{shot}.MAT"), "w") as file:
                file["x"] = data.floats(260, 260)
    return "python train_SIDD_Pyramid.py --chip=npu --train_step=2 --train_model_url=out/"
