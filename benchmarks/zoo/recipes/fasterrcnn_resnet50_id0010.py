from benchmarks.zoo.recipes import fasterrcnn_resnet101_id0694


def prepare() -> str:
    return fasterrcnn_resnet101_id0694.prepare()
