from benchmarks.zoo import data

_SMALL = """
CONFIG.MODEL.BASE_MODEL.NETWORK = "Resnet50"
CONFIG.IMAGE_SIZE = 32
CONFIG.TRAIN.MAX_ITERS = 3
CONFIG.TRAIN.NUM_FRAMES = 3
"""


def prepare() -> str:
    import tensorflow as tf

    video = tf.train.SequenceExample()
    video.context.feature["name"].bytes_list.value.append(b"a")
    video.context.feature["len"].int64_list.value.append(20)
    video.context.feature["label"].int64_list.value.append(0)
    lists = video.feature_lists.feature_list
    for _ in range(20):
        lists["video"].feature.add().bytes_list.value.append(data.encoded(32, 32, 3))
        lists["frame_labels"].feature.add().int64_list.value.append(0)
    with tf.io.TFRecordWriter(str(data.file("tmp/pouring_tfrecords/pouring_train-0"))) as writer:
        for _ in range(4):
            writer.write(video.SerializeToString())
    with open("tcc/config.py", "a") as config:
        config.write(_SMALL)
    return "python3 tcc/train.py"
