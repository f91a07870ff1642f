import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    data.lines("data/BlendedMVS_training.txt", ["scene"])
    data.images("data/scene/blended_images/{:08}_masked.jpg", 3, 64, 64, 3)
    pairs = ["3"]
    for view in range(3):
        pairs += [str(view), f"2 {(view + 1) % 3} 1 {(view + 2) % 3} 1"]
        pose = np.eye(4)
        pose[0, 3] = view / 10
        camera = ["extrinsic", *pose.flat, "intrinsic", "64 0 32 0 64 32 0 0 1", "1 0.5 8 5"]
        data.lines(f"data/scene/cams/{view:08}_cam.txt", camera)
        depths = b"Pf\n64 64\n-1\n" + (2 + data.floats(64, 64)).tobytes()
        data.file(f"data/scene/rendered_depth_maps/{view:08}.pfm").write_bytes(depths)
    data.lines("data/scene/cams/pair.txt", pairs)
    flags = "--blendedmvs_data_root=data --log_folder=log --model_folder=out --epoch=1"
    flags += " --regularization=3DCNNs --max_w=64 --max_h=64 --max_d=8"
    return f"python $PWD/MVSNet/mvsnet/train.py {flags}"
