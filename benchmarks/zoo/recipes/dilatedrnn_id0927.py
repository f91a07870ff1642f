from benchmarks.zoo import data


def prepare() -> str:
    data.mnist("dataset")
    data.file("checkpoints_npu/RNN/best_model.ckpt")
    return "python train.py -type RNN -epoch 2 -batch_size 2 -display_step 1"
