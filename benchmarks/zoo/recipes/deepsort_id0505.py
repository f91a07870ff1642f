from benchmarks.zoo import data


def prepare() -> str:
    for person in range(1, 41):
        data.images(f"data/bounding_box_train/{person:04}_c1s1_{{:06}}_00.jpg", 4, 128, 64, 3)
    # The input pipeline fixes the batch at 128.
    return "python train_market1501.py --dataset_dir=data --log_dir=out --number_of_steps=4"
