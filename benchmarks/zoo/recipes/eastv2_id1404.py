from pathlib import Path

from benchmarks.zoo import data


def prepare() -> str:
    import tensorflow.compat.v1 as tf

    data.image("dataset/0.jpg", 128, 128, 3)
    data.lines("dataset/0.txt", ["40,48,88,48,88,80,40,80,word"])
    data.lines("train_data.txt", ["dataset/0.jpg\tdataset/0.txt"] * 2)
    tf.raw_ops.SaveV2(
        prefix=str(data.file("pretrained_model/resnet_v1_50.ckpt")),
        tensor_names=["resnet_v1_50/conv1/weights"],
        shape_and_slices=[""],
        tensors=[data.floats(7, 7, 3, 64) - 0.5],
    )
    # No flag sets a size: they are all in this file of settings.
    with Path("config.py").open("a") as settings:
        settings.write("\nnum_readers = 1\nbatch_size_per_gpu = 2\ninput_size = 64\n")
        settings.write("max_steps = 5\nsave_checkpoint_steps = 4\n")
    return "python multigpu_train.py"
