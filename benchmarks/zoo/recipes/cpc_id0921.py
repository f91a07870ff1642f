from benchmarks.zoo import data


def prepare() -> str:
    # The script holds 10,000 images back, and its reader works only with batches of 32.
    data.mnist("resources", train=10256)
    data.image("resources/bg.jpg", 96, 96, 3)
    return "python train_model.py"
