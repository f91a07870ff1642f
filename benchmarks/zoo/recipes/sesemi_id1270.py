BROKEN = "imports dataset.svhn and dataset.cifar100, which the repository lacks"


def prepare() -> str:
    return "cd SESEMI_tf_zxy295689322 && python train_evaluate_asl2.py"
