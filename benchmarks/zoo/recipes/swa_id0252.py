def prepare() -> str:
    return "python train-tf.keras-npu.py"
