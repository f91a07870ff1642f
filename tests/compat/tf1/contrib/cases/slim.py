"""slim, layers, losses and metrics."""

import importlib
import zlib

import tensorflow as tf

from .support import case, cases, digest, images, names, noise, pixels, run


def repeated(slim, x):
    with slim.arg_scope(
        [slim.conv2d],
        normalizer_fn=slim.batch_norm,
        weights_regularizer=slim.l2_regularizer(0.1),
        outputs_collections="ends",
    ):
        x = slim.repeat(x, 2, slim.conv2d, 3, 3, scope="block")
    assert list(slim.utils.convert_collection_to_dict("ends")) == ["block/block_1", "block/block_2"]
    return x


def shared(slim, x):
    x = slim.batch_norm(slim.conv2d(x, 4, 1, scope="c"), scope="n")
    return slim.batch_norm(slim.conv2d(x, 4, 1, scope="c", reuse=True), scope="n", reuse=True)


def resource_variables(slim, x):
    with tf.variable_scope("r", use_resource=True):
        return slim.batch_norm(slim.conv2d(x, 2, 1)) * slim.model_variable("gain", [2])


def switch():
    return tf.placeholder_with_default(True, [])


@cases(
    {
        "conv2d": lambda s, x: s.conv2d(x, 3, 3, stride=2),
        "conv2d_dilated": lambda s, x: s.conv2d(x, 3, 3, rate=2),
        "conv1d": lambda s, x: s.conv1d(x[0], 3, 3),
        "conv3d": lambda s, x: s.avg_pool3d(s.conv3d(x[None], 3, 2), 2),
        "conv2d_transpose": lambda s, x: s.conv2d_transpose(x, 3, 3, stride=2),
        "conv2d_in_plane": lambda s, x: s.conv2d_in_plane(x, 3),
        "separable": lambda s, x: s.separable_conv2d(x, 3, 3, 2),
        "depthwise": lambda s, x: s.separable_conv2d(x, None, 3, 1, rate=2),
        "dense": lambda s, x: s.softmax(s.stack(s.flatten(x), s.fully_connected, [5, 3])),
        "pools": lambda s, x: s.pool(s.avg_pool2d(s.max_pool2d(s.bias_add(x), 2), 2, 1), 2, "MAX"),
        "dropout_off": lambda s, x: s.dropout(s.bias_add(x), 0.5, is_training=~switch()),
        "batch_norm": lambda s, x: s.batch_norm(x, 0.9, scale=True),
        "batch_norm_in_place": lambda s, x: s.batch_norm(x, 0.9, updates_collections=None),
        "batch_norm_switched": lambda s, x: s.batch_norm(x, 0.9, is_training=switch()),
        "batch_norm_switched_in_place": lambda s, x: s.batch_norm(
            x, 0.9, is_training=switch(), updates_collections=None
        ),
        "batch_norm_frozen": lambda s, x: s.batch_norm(x, is_training=False),
        "batch_norm_untrainable": lambda s, x: s.batch_norm(s.bias_add(x), 0.9, trainable=False),
        "batch_norm_rank2": lambda s, x: s.batch_norm(x[0, 0], 0.9),
        "batch_norm_rank3": lambda s, x: s.batch_norm(x[0], 0.9),
        "batch_norm_unfused": lambda s, x: s.batch_norm(
            x, 0.9, fused=False, updates_collections=None
        ),
        "batch_norm_debiased": lambda s, x: s.batch_norm(x, 0.9, zero_debias_moving_mean=True),
        "batch_norm_renorm": lambda s, x: s.batch_norm(x, 0.9, renorm=True),
        "layer_norm": lambda s, x: s.layer_norm(x, begin_norm_axis=-1),
        "instance_norm": lambda s, x: s.instance_norm(x),
        "group_norm": lambda s, x: s.group_norm(x, 2),
        "others": lambda s, x: s.spatial_softmax(s.unit_norm(s.maxout(s.bias_add(x), 2), 3)),
        "embed_sequence": lambda s, x: s.embed_sequence([[1, 2], [2, 0]], 4, 3, unique=True),
        "repeated": repeated,
        "shared": shared,
        "resource_variables": resource_variables,
    }
)
def layer(build, folder):
    """The variables, the output, and both again after a step of training."""
    slim = tf.contrib.slim
    output = build(slim, images())
    loss = tf.reduce_mean(tf.square(output - noise(*output.shape.as_list(), seed=1)))
    loss += tf.losses.get_regularization_loss()
    step = slim.learning.create_train_op(loss, tf.train.GradientDescentOptimizer(0.5))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for variable in tf.trainable_variables():
            seed = zlib.crc32(variable.name.encode())
            variable.load(noise(*variable.shape.as_list(), seed=seed))
        first_loss = session.run(step)
        values = {each.op.name: digest(session.run(each)) for each in tf.global_variables()}
        return {
            "loss": first_loss,
            "values": values,
            "kinds": sorted({each.op.type for each in tf.global_variables()}),
            "model": names(slim.get_model_variables()),
            "trainable": names(tf.trainable_variables()),
            "output": [output.op.name, digest(session.run(output))],
        }


@cases(
    {
        "resnet_v1": lambda nets, x: nets.resnet_v1.resnet_v1(
            x, [nets.resnet_v1.resnet_v1_block("b", 2, 2, 2)], 3
        ),
        "resnet_v2": lambda nets, x: nets.resnet_v2.resnet_v2(
            x, [nets.resnet_v2.resnet_v2_block("b", 2, 2, 2)], 3
        ),
        "vgg": lambda nets, x: nets.vgg.vgg_16(x),
        "inception": lambda nets, x: nets.inception.inception_v3_base(x, "Mixed_5b"),
    }
)
def net(build, folder):
    nets = importlib.import_module("tensorflow.contrib.slim.nets")
    with tf.contrib.slim.arg_scope(nets.resnet_utils.resnet_arg_scope()):
        output, ends = build(nets, tf.zeros([1, 224, 224, 3]))
    variables = sorted(f"{each.name}{each.shape.as_list()}" for each in tf.global_variables())
    checksums = [zlib.crc32(" ".join(each).encode()) for each in (variables, ends)]
    return [output.shape.as_list(), len(variables), checksums]


@case
def initializers(folder):
    layers = tf.contrib.layers
    makers = [layers.xavier_initializer, layers.variance_scaling_initializer]
    return [digest(each) for each in run([make(seed=3)([3, 3, 2, 4]) for make in makers])]


@case
def slim_training_loop(folder):
    slim = tf.contrib.slim
    output = slim.fully_connected(noise(4, 3), 2, None, weights_initializer=tf.ones_initializer())
    slim.losses.softmax_cross_entropy(output, slim.one_hot_encoding([0, 1, 1, 0], 2))
    step = slim.learning.create_train_op(
        slim.losses.get_total_loss(), tf.train.AdamOptimizer(0.1), clip_gradient_norm=0.1
    )
    loss = slim.learning.train(step, folder, number_of_steps=3)
    tf.get_default_graph()._unsafe_unfinalize()
    checkpoint = tf.train.latest_checkpoint(folder)
    weights = slim.get_variables_to_restore(include=["fully_connected/weights"])[0]
    with tf.Session() as session:
        slim.assign_from_checkpoint_fn(checkpoint, [weights])(session)
        restored = session.run(weights)
    mean, update = slim.metrics.streaming_mean(output)
    evaluated = slim.evaluation.evaluate_once("", checkpoint, folder, eval_op=update, final_op=mean)
    size = slim.model_analyzer.analyze_vars(tf.trainable_variables(), print_info=True)
    return [loss, restored, evaluated, size, tf.contrib.framework.list_variables(folder)]


@case
def data_provider(folder):
    slim = tf.contrib.slim
    example = tf.train.Example()
    features = example.features.feature
    features["image/encoded"].bytes_list.value.append(run(tf.image.encode_png(pixels(2, 2, 3))))
    features["image/format"].bytes_list.value.append(b"png")
    corners = ["ymin", "xmin", "ymax", "xmax"]
    for value, corner in enumerate(corners):
        features[corner].float_list.value.append(value)
    with tf.io.TFRecordWriter(f"{folder}/records") as writer:
        writer.write(example.SerializeToString())
    keys = {key: tf.FixedLenFeature([], tf.string) for key in ["image/encoded", "image/format"]}
    keys.update({corner: tf.VarLenFeature(tf.float32) for corner in corners})
    handlers = {
        "image": slim.tfexample_decoder.Image(),
        "box": slim.tfexample_decoder.BoundingBox(corners),
        "x": slim.tfexample_decoder.Tensor("xmax"),
    }
    decoder = slim.tfexample_decoder.TFExampleDecoder(keys, handlers)
    dataset = slim.dataset.Dataset(f"{folder}/records", tf.TFRecordReader, decoder, 1, {})
    items = slim.dataset_data_provider.DatasetDataProvider(dataset).get(list(handlers))
    with tf.train.MonitoredSession() as session:
        return session.run(items)


@cases({"fixed": 0.1, "adaptive": None})
def optimize_loss(clip, folder):
    weights = tf.Variable(noise(3), name="w")
    step = tf.contrib.layers.optimize_loss(
        tf.reduce_sum(weights**2),
        tf.train.create_global_step(),
        0.1,
        "Momentum",
        clip_gradients=clip or tf.contrib.slim.adaptive_clipping_fn(),
        gradient_multipliers={weights: 2.0},
        summaries=["loss", "gradients", "gradient_norm"],
    )
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        losses = [session.run(step) for _ in range(3)]
    return [losses, names(tf.global_variables()), names(tf.get_collection("summaries"))]


@case
def losses_and_metrics(folder):
    metrics, labels, guesses = tf.contrib.metrics, tf.constant([0, 1, 1, 2]), [0, 1, 2, 2]
    guesses, values = tf.constant(guesses), tf.constant(noise(4))
    _, updates = metrics.aggregate_metric_map(
        {
            "accuracy": metrics.streaming_accuracy(guesses, labels),
            "iou": metrics.streaming_mean_iou(guesses, labels, 3),
            "pearson": metrics.streaming_pearson_correlation(values, values**3),
            "auc": metrics.streaming_auc(tf.abs(values), labels > 0),
        }
    )
    joined, join = metrics.streaming_concat(values)
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        session.run([updates, join])
        streamed = session.run([updates, joined])
    triplet = tf.contrib.losses.metric_learning.triplet_semihard_loss(labels, noise(4, 3))
    direct = [triplet, metrics.accuracy(guesses, labels), metrics.confusion_matrix(labels, guesses)]
    return [streamed, run(direct), names(tf.local_variables())]
