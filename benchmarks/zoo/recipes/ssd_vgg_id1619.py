import shutil

import tensorflow.compat.v1 as tf

from benchmarks.zoo import data


def _vgg(folder: str) -> None:
    """A thin VGG-16, with the names and the few sizes that the script relies on."""
    with tf.Graph().as_default(), tf.Session() as session:
        maps = tf.placeholder(tf.float32, [None, None, None, 3], "image_input") / 255
        tf.placeholder(tf.float32, name="keep_prob")
        for block, count in enumerate([2, 2, 3, 3, 3], 1):
            for index in range(1, count + 1):
                shape = [3, 3, maps.shape[3], 512 if block > 3 and index == 3 else 8]
                with tf.variable_scope(f"conv{block}_{index}"):
                    kernel = tf.get_variable("filter", shape, use_resource=False)
                    tf.nn.l2_loss(kernel)
                    maps = tf.nn.relu(tf.nn.conv2d(maps, kernel, 1, "SAME"))
            maps = tf.nn.max_pool(maps, 2, 2, "SAME")
        for name, shape in (("fc6", [7, 7, 512, 4096]), ("fc7", [1, 1, 4096, 4096])):
            tf.random_uniform(shape, -0.01, 0.01, name=f"{name}/weights")
            tf.zeros(4096, name=f"{name}/biases")
        session.run(tf.global_variables_initializer())
        builder = tf.saved_model.Builder(folder)
        builder.add_meta_graph_and_variables(session, ["vgg16"])
        builder.save()


def prepare() -> str:
    box = "<xmin>10</xmin><ymin>10</ymin><xmax>50</xmax><ymax>50</ymax>"
    thing = f"<object><name>cat</name><bndbox>{box}</bndbox></object>"
    annotation = f"<annotation><filename>0.jpg</filename>{thing}</annotation>"
    for split, year in (("trainval", 2007), ("trainval", 2012), ("test", 2007)):
        root = f"pascal-voc/{split}/VOCdevkit/VOC{year}"
        data.image(f"{root}/JPEGImages/0.jpg", 64, 64, 3)
        data.lines(f"{root}/ImageSets/Main/{split}.txt", [0])
        for index in range(2):
            data.lines(f"{root}/Annotations/{index}.xml", [annotation])
    # It loads the inner folder, and downloads unless the outer one has the same files.
    _vgg("vgg_graph/vgg")
    shutil.copytree("vgg_graph/vgg", "vgg_graph", dirs_exist_ok=True)
    return "python process_dataset.py && python train.py --epochs 1 --batch-size 1 --num-workers 0"
