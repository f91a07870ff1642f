import tf_keras

from benchmarks.zoo import data


def prepare() -> str:
    # The script would download these weights if they were missing.
    encoder = tf_keras.applications.DenseNet169(include_top=False, weights=None)
    encoder.save_weights("densenet169_weights_tf_dim_ordering_tf_kernels_notop.h5")
    row = {"data_x": data.encoded(48, 64, 3), "data_y": data.encoded(48, 64, format="PNG")}
    data.records("dataset/nyu_data.tfrecords", [row] * 4)
    return "python train.py --bs=1 --steps=4 --epochs=1"
