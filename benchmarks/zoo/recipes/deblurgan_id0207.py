import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    for kind in ("sharp", "blur"):
        data.images(f"data/{kind}/{{}}.png", 2, 32, 32, 3)
    vgg = {
        f"conv{block}_{layer}": [data.floats(3, 3, 3, 3) / 27, data.floats(3)]
        for block in range(1, 6)
        for layer in range(1, 5)
    }
    np.save("vgg19.npy", np.array(vgg))
    return (
        "python main.py --train_Sharp_path=data/sharp --train_Blur_path=data/blur"
        " --vgg_path=vgg19.npy --max_epoch=1 --n_feats=4 --gen_resblocks=1"
        " --patch_size=32 --load_X=32 --load_Y=32"
    )
