from benchmarks.zoo import data


def prepare() -> str:
    data.lines("data/0.pts", (" ".join(map(str, point)) for point in data.floats(64, 3)))
    flags = "--pt_cloud_train_files=data/0.pts --pt_cloud_test_files=data/0.pts --method=svd"
    flags += " --checkpoint_dir=out --train_steps=3 --eval_examples=1 --num_train_augmentations=2"
    return f"python main_point_cloud_boostPerf.py {flags}"
