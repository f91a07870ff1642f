from pathlib import Path

from benchmarks.zoo import data


def prepare() -> str:
    data.imagenet("data/train-0")
    # The data's path and the batch size have no flags: users set them in this file.
    with Path("code/resnext50_train/configs/res50_32bs_1p.py").open("a") as settings:
        settings.write("\nconfig.update(data_url='data', batch_size=2)\n")
    flags = "--config_file=res50_32bs_1p --max_train_steps=3 --model_dir=out"
    return f"python code/resnext50_train/mains/res50.py {flags}"
