from benchmarks.zoo import data


def prepare() -> str:
    data.images("high/{}.png", 4, 48, 48, 3)
    data.images("low/{}.png", 4, 12, 12, 3)
    return (
        "mkdir out && python train.py --HR_data=high --LR_data=low --train_url=out --logdir=out"
        " --pre_train_checkpoint_dir=out --checkpoint_dir=out --num_iter=2 --batch_size=2"
        " --num_repeat_RRDB=1 --crop_size=32 --HR_image_size=32 --LR_image_size=8"
    )
