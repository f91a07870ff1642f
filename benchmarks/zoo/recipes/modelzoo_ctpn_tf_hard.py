import tensorflow.compat.v1 as tf

from benchmarks.zoo import data


def prepare() -> str:
    data.image("00-access/resized/image/0.jpg", 96, 96, 3)
    data.lines("00-access/resized/label/0.txt", [f"{x},32,{x + 15},56" for x in (16, 32, 48)])
    # The script restores whichever of VGG16's variables the checkpoint holds.
    with tf.Graph().as_default(), tf.Session() as session:
        session.run(tf.get_variable("vgg_16/conv1/conv1_1/biases", [64]).initializer)
        tf.train.Saver().save(session, "00-access/data/vgg_16.ckpt")
    return (
        "cd 00-access && python main/train_npu.py --inputs_height=96 --inputs_width=96"
        " --num_readers=1 --max_steps=4 --save_checkpoint_steps=4"
    )
