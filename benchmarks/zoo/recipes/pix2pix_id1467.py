from benchmarks.zoo import data


def prepare() -> str:
    data.images("datasets/CombinedImages/{}.jpg", 2, 32, 64, 3)
    data.image("images/test_1.jpg", 32, 32, 3)
    return "python demo.py --epochs=1 --batch_size=1 --new_weights_path=weights"
