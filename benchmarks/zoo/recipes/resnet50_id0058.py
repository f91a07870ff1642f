from pathlib import Path

from benchmarks.zoo import data


def prepare() -> str:
    data.imagenet("data/train-0")
    # The batch size and the log's folder have no flags: users set them in this file.
    with Path("src/configs/res50_32bs_1p.py").open("a") as settings:
        settings.write("\nconfig.update(log_dir='out', batch_size=2)\n")
    flags = "--config_file=res50_32bs_1p --data_path=data --max_train_steps=3 --model_dir=out"
    return f"python src/mains/res50.py {flags}"
