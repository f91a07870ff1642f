import numpy as np

from benchmarks.zoo import data


def prepare() -> str:
    for name in ("hazy", "clear"):
        example = {"image/file_name": "a.jpg", "image/encoded_image": data.encoded(32, 32, 3)}
        data.records(f"data/tfrecords/{name}Image.tfrecords", [example])
    vgg = {
        f"conv{block}_{layer}": [data.floats(3, 3, 3, 3) / 14, data.floats(3)]
        for block in range(1, 6)
        for layer in range(1, 4)
    }
    np.save("vgg16.npy", np.array(vgg))
    # The export after each checkpoint assumes the default filters, and a height above 128.
    return (
        "python $PWD/train_npu.py --image_size1=132 --image_size2=16 --log_file=train.log"
        " --obs_dir=obs://bucket/out"
    )
