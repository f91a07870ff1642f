from pathlib import Path

from benchmarks.zoo import data


def prepare() -> str:
    import tensorflow.compat.v1 as tf

    paths = data.images("coco/{}.jpg", 4, 128, 128, 3)
    rows = [f"{index} {path} 128 128 1 20 20 100 100" for index, path in enumerate(paths)]
    data.lines("data/coco2014_trainval.txt", rows)
    first = "yolov3/darknet53_body/Conv/weights"
    with tf.Graph().as_default(), tf.Session() as session:
        session.run(tf.Variable(data.floats(3, 3, 3, 32) - 0.5, name=first).initializer)
        tf.train.Saver().save(session, "data/darknet_weights/darknet53.ckpt")
    # The script ignores --batch_size, and takes it from this file of settings.
    with Path("args_single.py").open("a") as settings:
        settings.write(f"\nbatch_size = prefetech_buffer = 1\nrestore_include = ['{first}']\n")
    return "python train.py --mode=single"
