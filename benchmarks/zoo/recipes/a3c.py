PACKAGES = ["gym==0.10.5", "atari-py==0.2.6"]


def prepare() -> str:
    flags = "--threads_num=1 --MAX_GLOBAL_EP=1 --UPDATE_GLOBAL_ITER=64"
    return f"cd A3C_ID0203_for_TensorFlow && python train_npu.py {flags}"
