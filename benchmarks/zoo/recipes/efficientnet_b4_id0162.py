from benchmarks.zoo import data


def prepare() -> str:
    data.imagenet("data/train-00000-of-00001")
    network = "--model_name=efficientnet-b4 --depth_coefficient=0.25 --width_coefficient=0.25"
    sizes = "--input_image_size=64 --train_batch_size=2 --num_train_images=8"
    steps = "--mode=train --train_steps=3 --iterations_per_loop=1"
    return f"python main_npu.py --data_dir=data --model_dir=out {network} {sizes} {steps}"
