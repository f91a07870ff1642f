import h5py
import numpy as np
from scipy import sparse

from benchmarks.zoo import data

# opendr is built from source, with Cython below 3 and Debian's libosmesa6-dev.
PACKAGES = ["chumpy==0.70", "deepdish", "opendr==0.78", "tables"]


def _body_model(folder: str, vertices: int = 30) -> None:
    body = {
        "v_template": data.floats(vertices, 3),
        "shapedirs": data.floats(vertices, 3, 10) / 100,
        "posedirs": data.floats(vertices, 3, 207) / 100,
        "weights": data.floats(vertices, 24) / 12,
        "J_regressor": sparse.csc_matrix(np.eye(24, vertices)),
        "cocoplus_regressor": sparse.csc_matrix(np.eye(19, vertices)),
        "kintree_table": np.array([range(-1, 23), range(24)]),
    }
    data.pickled(f"{folder}/body.pkl", body)
    np.save(f"{folder}/faces.npy", np.arange(vertices).reshape(-1, 3))
    with h5py.File(f"{folder}/neutral_smpl_mean_params.h5", "w") as mean:
        mean.update(pose=data.floats(72), shape=data.floats(10))


def prepare() -> str:
    _body_model("src/smpl")
    person = {"image/encoded": data.encoded(224, 224, 3), "image/center": [112, 112]}
    person |= {"image/height": 224, "image/width": 224, "image/visibility": [1] * 14}
    person |= {"image/x": data.floats(14) * 224, "image/y": data.floats(14) * 224}
    person |= {"mosh/pose": data.floats(72), "mosh/shape": data.floats(10)}
    person |= {"mosh/gt3d": data.floats(42), "meta/has_3d": 1}
    for name in ("lsp/train_0", "mpi_inf_3dhp/train/0"):
        data.records(f"src/data/{name}.tfrecord", [person] * 2)
    motion = {"pose": data.floats(72), "shape": data.floats(10)}
    data.records("src/data/mocap_neutrMosh/neutrSMPL_CMU_0.tfrecord", [motion] * 2)
    body = "--smpl_model_path=smpl/body.pkl --smpl_face_path=smpl/faces.npy"
    paths = "--data_dir=data --datasets=lsp,mpi_inf_3dhp --log_dir=logs"
    # Its summaries index 24 rows of a batch of 2 * batch_size * num_stage.
    sizes = "--batch_size=4 --num_stage=3 --e_lr=1e-5 --d_lr=1e-4"
    return f"cd src && python main.py {body} {paths} {sizes}"
