from benchmarks.zoo import data

PACKAGES = ["ml-collections", "tensorflow-datasets==3.2.1"]


def prepare() -> str:
    data.images("images/{}.jpg", 4, 64, 64, 3)
    network = {"hidden_size": 16, "ff_size": 16, "num_encoder_layers": 1}
    sizes = " ".join(f"--config.model.{name}={value}" for name, value in network.items())
    paths = "--dataset=custom --data_dir=images --logdir=out"
    return f"python train.py {paths} {sizes} --config.max_train_steps=4"
