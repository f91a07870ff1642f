from benchmarks.zoo import data

# The tflearn 0.3 of its requirements does not import on TensorFlow 1.15.
PACKAGES = ["colorlog", "tflearn==0.3.2"]


def prepare() -> str:
    from scipy.io import savemat

    data.mnist("data/mnist", train=64, test=8)
    for part in ("train", "test"):
        digits = {"X": data.pixels(32, 32, 3, 8), "y": data.pixels(8, 1) % 10 + 1}
        savemat(data.file(f"data/svhn/{part}_32x32.mat"), digits)
    flags = "--iterations=2 --batch_size=4 --display=1 --snapshot=2 --solver=adam"
    return f"python tools/train.py svhn train lenet lenet_svhn {flags}"
