from benchmarks.zoo import data

PACKAGES = ["keras-applications"]


def prepare() -> str:
    import tf_keras as keras
    from keras_applications.resnet50 import ResNet50

    modules = {name: getattr(keras, name) for name in ("backend", "layers", "models", "utils")}
    weights = data.file("data/resnet50_weights_tf_dim_ordering_tf_kernels_notop.h5")
    ResNet50(weights=None, include_top=False, **modules).save_weights(str(weights))
    data.lines("data/classes.txt", (f"{index} {index}" for index in range(200)))
    for part in ("train", "test"):
        for index in range(200):
            data.file(f"data/{part}/{index}").mkdir()
        # The batch size is fixed, so only a single image makes it smaller.
        data.image(f"data/{part}/0/0.jpg", 32, 32, 3)
    paths = "--modelarts_data_dir=data --modelarts_result_dir=result"
    return f"python model_resnet50_with_OSME.py {paths} --epoch=1 --train_nb=32"
