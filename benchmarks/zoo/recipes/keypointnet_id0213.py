import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    example = {}
    for view in range(2):
        camera = np.eye(4)
        camera[:3, 3] = view / 10, 0, -3
        example[f"img{view}"] = data.encoded(128, 128, 4, format="PNG")
        example |= {f"mv{view}": camera, f"mvi{view}": np.linalg.inv(camera)}
    data.records("data/0.tfrecord", [example] * 2)
    data.lines("data/test.txt", [])
    data.lines("data/dev.txt", [])
    np.savetxt("data/projection.txt", np.eye(4))
    flags = "--data_url=data --model_dir=out --steps=3 --batch_size=2 --hparams=num_filters=4"
    return f"python train.py {flags}"
