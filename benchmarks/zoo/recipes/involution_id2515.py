from benchmarks.zoo import data


def prepare() -> str:
    data.cifar10("cifar", 10_000)  # The script fixes the count.
    return "python3 involution.py --data_path=cifar --epochs=1 --Drop_Reminder=True --save_h5=True"
