from pathlib import Path

import yaml

from benchmarks.zoo import data


def prepare() -> str:
    data.image("kitti/drive/0.jpg", 64, 3 * 64, 3)
    data.lines("kitti/drive/0_cam.txt", ["40,0,32,0,40,32,0,0,1"])
    data.lines("kitti/train.txt", ["drive 0"] * 6)
    settings = yaml.safe_load(Path("config/monodepth2_kitti.yml").read_text())
    settings["dataset"].update(root_dir="kitti", image_height=64, image_width=64)
    settings["model"].update(root_dir=".", batch_size=2, epoch=1, torch_res18_ckpt="")
    data.lines("small.yml", [yaml.safe_dump(settings)])
    return "python monodepth2.py train small.yml out"
