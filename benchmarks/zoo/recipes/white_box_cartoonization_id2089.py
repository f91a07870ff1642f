import numpy as np

from benchmarks.zoo import data


def _weights(size: int, inputs: int, outputs: int) -> list[np.ndarray]:
    return [(data.floats(size, size, inputs, outputs) - 0.5) / 10, np.zeros(outputs, np.float32)]


def _pretrained_generator(path: str) -> None:
    import tensorflow.compat.v1 as tf

    widths = [3, 32, 32, 64, 64, 128, 64, 64, 32, 32, 3]
    layers = {
        f"Conv_{i}" if i else "Conv": _weights(7 if i in (0, 9) else 3, *widths[i : i + 2])
        for i in range(10)
    }
    layers |= {f"block_{i}/conv{j}": _weights(3, 128, 128) for i in range(4) for j in (1, 2)}
    with tf.Graph().as_default(), tf.Session() as session:
        for name, (weights, biases) in layers.items():
            tf.Variable(weights, name=f"generator/{name}/weights")
            tf.Variable(biases, name=f"generator/{name}/biases")
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, str(data.file(path)), write_meta_graph=False)


def prepare() -> str:
    for kind in ("face_photo", "face_cartoon", "scenery_photo", "scenery_cartoon"):
        data.images(f"data/{kind}/{{}}.jpg", 2, 32, 32, 3)
    vgg = {f"conv{i}_{j}": _weights(3, 3, 3) for i in range(1, 5) for j in range(1, 5)}
    np.save("data/vgg19_no_fc.npy", np.array(vgg))
    _pretrained_generator("data/pretrain/saved_models/model")
    return (
        "python train_code/train.py --data_path=data --REAL_PATH=data --output_path=out"
        " --patch_size=32 --batch_size=1 --total_iter=4"
    )
