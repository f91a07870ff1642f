import h5py

from benchmarks.zoo import data


def prepare() -> str:
    for name in ("training", "validation"):
        with h5py.File(data.file(f"dataset/{name}3d.h5"), "w") as volume:
            volume["data"] = data.floats(12, 12, 12)
            volume["label"] = data.pixels(12, 12, 12) % 2
    return (
        "python main.py --depth=8 --height=8 --width=8 --network_depth=3 --start_channel_num=4"
        " --max_step=4"
    )
