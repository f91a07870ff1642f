import numpy as np
import scipy.io
import tensorflow.compat.v1 as tf

from benchmarks.zoo import data


def prepare() -> str:
    count = 2424  # The script's fixed batch.
    faces = {"num_modalities": 1, "modality_0": data.floats(1024, count), "Label": np.ones(count)}
    scipy.io.savemat(data.file("Data/faces.mat"), faces)
    # Even pretraining starts from a checkpoint.
    shapes = {"Coef": (count, count)}
    for index, kernel in enumerate([(5, 5, 1, 10), (3, 3, 10, 20), (3, 3, 20, 30)]):
        shapes |= {f"0/0_enc_w{index}": kernel, f"0/0_enc_b{index}": kernel[3:]}
        shapes |= {f"0/0_dec1_w{2 - index}": kernel, f"0/0_dec_b{2 - index}": kernel[2:3]}
    with tf.Graph().as_default(), tf.Session() as session:
        for name, shape in shapes.items():
            tf.Variable(tf.random_uniform(shape, -0.01, 0.02, seed=0), name=name)
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, "models/start.ckpt")
    return "python pretrain_affinity_fusion.py --mat=faces --model=start"
