from benchmarks.zoo import data


def prepare() -> str:
    examples = [{"image": data.encoded(32, 32, 3, format="PNG"), "label": i} for i in range(10)]
    for name in ("SSL/cifar10.1@250-label", "SSL/cifar10.1@250-unlabel", "cifar10-test"):
        data.records(f"data/{name}.tfrecord", examples)
    flags = "--dataset=cifar10.1@250-1 --filters=4 --repeat=1 --tsa=linear_schedule"
    length = "--train_kimg=1 --epochs_ctrl=1000 --steps_ctrl=2"
    return f"ML_DATA=data python realmix.py {flags} {length}"
