from pathlib import Path

from benchmarks.zoo import data


def prepare() -> str:
    import tf_keras as keras

    # The script makes 750 clusters.
    paths = data.images("data/bounding_box_train/{}.png", 750, 2, 2, 3)
    data.lines("data/train.list", (f"{Path(path).name} 0" for path in paths))
    image = keras.Input((224, 224, 3))
    features = keras.layers.Conv2D(8, 1, strides=32, name="conv1")(image)
    features = keras.layers.BatchNormalization(name="bn_conv1")(features)
    pooled = keras.layers.AveragePooling2D(7, name="avg_pool")(features)
    keras.Model(image, pooled).save(data.file("save_ckpt/0.ckpt"), save_format="h5")
    flags = "--dataset=Market --data_path=data --END=1 --NUM_EPOCH=1 --end_step=43"
    return f"python train_on_npu.py {flags}"
