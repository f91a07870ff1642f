"""Small programs whose results must be those of TensorFlow 1.15.

Running this file on TensorFlow 1.15 rewrites expected.json, so it keeps to Python 3.7.
"""

import functools
import gzip
import importlib
import json
import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np
import tensorflow as tf

EXPECTED = Path(__file__).with_name("expected.json")
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def cases(table):
    """Make a case of the decorated function for each entry of `table`."""

    def register(function):
        for name, entry in table.items():
            CASES[f"{function.__name__}-{name}"] = functools.partial(function, entry)

    return register


def result_of(name, folder):
    with tf.Graph().as_default():
        return plain(CASES[name](folder))


def plain(value):
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.6g}")
    return value.decode() if isinstance(value, bytes) else value


def noise(*shape, seed=0):
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype(np.float32)


def digest(array):
    """The shape and a mean that depends on the place of every element."""
    array = np.asarray(array, np.float64)
    return [str(array.shape), np.mean(array * (1.5 + noise(*array.shape, seed=9)))]


def run(fetches):
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        session.run(tf.tables_initializer())
        return session.run(fetches)


def names(variables):
    return " ".join(variable.op.name for variable in variables)


def outcome(function, *args, **kwargs):
    try:
        return repr(function(*args, **kwargs))
    except (KeyError, ValueError) as error:
        return type(error).__name__


def images():
    return tf.constant(noise(2, 6, 6, 4))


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


def momentum():
    return tf.train.MomentumOptimizer(0.1, 0.9)


@cases(
    {
        "lars": lambda opt: opt.LARSOptimizer(0.5, 0.9, 0.1, 0.2, 0.01),
        "lars_skip": lambda opt: opt.LARSOptimizer(0.1, skip_list=["dense"], use_nesterov=True),
        "lazy_adam": lambda opt: opt.LazyAdamOptimizer(0.1),
        "nadam": lambda opt: opt.NadamOptimizer(0.1),
        "adamw": lambda opt: opt.AdamWOptimizer(0.05, 0.1),
        "momentumw": lambda opt: opt.MomentumWOptimizer(0.05, 0.1, 0.9),
        "extended": lambda opt: opt.extend_with_decoupled_weight_decay(tf.train.AdagradOptimizer)(
            0.05, learning_rate=0.1
        ),
        "moving_average": lambda opt: opt.MovingAverageOptimizer(momentum(), 0.5),
        "clipped": lambda opt: tf.contrib.estimator.clip_gradients_by_norm(momentum(), 0.5),
    }
)
def optimizer(make, folder):
    """Dense and sparse gradients, on reference and resource variables."""
    rows, loss = tf.placeholder(tf.int32, [None]), 0
    for kind in ("ref", "resource"):
        with tf.variable_scope(kind, use_resource=kind == "resource"):
            dense = tf.get_variable("dense", initializer=noise(3))
            table = tf.get_variable("table", initializer=noise(3, 2))
        # A gradient that reads its variable would race with the update.
        loss += tf.reduce_sum(dense * noise(3, seed=1)) * tf.cast(rows[1], tf.float32)
        loss += tf.reduce_sum(tf.gather(table, rows) * noise(2, seed=2))
    step = make(tf.contrib.opt).minimize(loss, tf.train.create_global_step())
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for chosen in ([0, 1, 1], [2, 2], [0, 2]):
            session.run(step, {rows: chosen})
        return {each.op.name: digest(session.run(each))[1] for each in tf.global_variables()}


@cases({"minimize": True, "apply_gradients": False})
def decay_of_some_variables(minimize, folder):
    variables = [tf.Variable(1.0), tf.Variable(1.0)]
    chosen = tf.contrib.opt.MomentumWOptimizer(0.5, 0.1, 0.9)
    if minimize:
        step = chosen.minimize(sum(variables), decay_var_list=variables[:1])
    else:
        gradients = chosen.compute_gradients(sum(variables))
        step = chosen.apply_gradients(gradients, decay_var_list=variables[:1])
    with tf.control_dependencies([step]):
        updated = [each.read_value() for each in variables]
    return run(updated)


@case
def swapping_saver(folder):
    weight = tf.Variable(1.0, name="w")
    averaging = tf.contrib.opt.MovingAverageOptimizer(momentum(), 0.5)
    step = averaging.minimize(3 * weight)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(step)
        path = averaging.swapping_saver().save(session, f"{folder}/model")
    return {name: tf.train.load_variable(path, name) for name, _ in tf.train.list_variables(path)}


def pixels(*shape):
    return (noise(*shape) * 127 + 128).astype(np.uint8)


SKEW = [1, 0.2, -1, 0.1, 0.9, 0.3, 0.01, 0.02]


@cases(
    {
        "rotate": lambda image: image.rotate(images(), [0.3, -1.0]),
        "rotate_bilinear": lambda image: image.rotate(noise(5, 7, 3), 0.7, "BILINEAR"),
        "rotate_bytes": lambda image: image.rotate(pixels(5, 7), 2.0),
        "translate": lambda image: image.translate(images(), [[1, -2], [0.4, 1.6]], "BILINEAR"),
        "transform": lambda image: image.transform(images(), SKEW, output_shape=[4, 9]),
        "compose": lambda image: image.compose_transforms(
            SKEW, image.angles_to_projective_transforms(0.5, 4.0, 6.0)
        ),
    }
)
def image(apply, folder):
    result = apply(tf.contrib.image)
    return [result.shape.as_list(), result.dtype.name, digest(run(result))]


@case
def image_gradient(folder):
    source = images()
    return digest(run(tf.gradients(tf.contrib.image.rotate(source, 0.4, "BILINEAR") ** 2, source)))


@case
def image_color(folder):
    from tensorflow.contrib.image.python.ops import distort_image_ops as color

    source = np.abs(noise(1, 2, 3))
    drawn = color.random_hsv_in_yiq(source, 0.5, 0.5, 1.5, 0.8, 1.2, seed=4)
    # 1.15 rounded its inverse matrix to five digits.
    return np.round(np.float64(run([color.adjust_hsv_in_yiq(source, 0.7, 1.3, 0.9), drawn])), 2)


@case
def bipartite_match(folder):
    match = functools.partial(tf.contrib.image.bipartite_match, noise(4, 3))
    return run([match(-1), match(2), match(-1, top_k=1), match(0), match(-1, top_k=0)])


@case
def data(folder):
    contrib, numbers = tf.contrib.data, tf.data.Dataset.range(5)
    datasets = [
        numbers.apply(contrib.batch_and_drop_remainder(2)),
        numbers.map(tf.range).apply(contrib.padded_batch_and_drop_remainder(3, [None])),
        numbers.apply(contrib.map_and_batch(tf.square, 2, num_parallel_batches=2)),
        numbers.apply(contrib.parallel_interleave(tf.data.Dataset.range, 2)).batch(9),
        numbers.apply(contrib.shuffle_and_repeat(1, 2)).batch(9),
        numbers.apply(contrib.group_by_window(lambda x: x % 2, lambda _, w: w.batch(2), 2)),
    ]
    firsts = [each.make_one_shot_iterator().get_next() for each in datasets]
    return [[each.shape.as_list() for each in firsts], run(firsts)]


@case
def summaries(folder):
    summary, step = tf.contrib.summary, tf.train.create_global_step()
    with summary.create_file_writer(folder).as_default():
        summary.scalar("outside_a_recording_scope", 1.0)
        with summary.record_summaries_every_n_global_steps(2):
            summary.scalar("even", tf.cast(step, tf.float32) / 2)
        with summary.always_record_summaries():
            summary.histogram("spread", noise(3), step=step + 10)
            summary.image("picture", pixels(1, 2, 2, 3), family="f")
        flush = summary.flush()
    with tf.Session() as session:
        session.run(summary.summary_writer_initializer_op())
        for value in range(3):
            step.load(value)
            session.run(summary.all_summary_ops())
        session.run(flush)
    events = [e for f in Path(folder).iterdir() for e in tf.train.summary_iterator(str(f))]
    return sorted([v.tag, e.step, v.simple_value] for e in events for v in e.summary.value)


@case
def tpu_estimator(folder):
    tpu = tf.contrib.tpu

    def model(features, labels, mode, params):
        weight = tf.get_variable("w", initializer=1.0)
        loss = tf.reduce_mean((weight * features - 2) ** 2)
        step = momentum().minimize(loss, tf.train.get_global_step())
        metrics = (lambda x: {"mean": tf.metrics.mean(x)}, [weight * features])
        return tpu.TPUEstimatorSpec(mode, weight * features, loss, step, metrics)

    def batches(params):
        return tf.data.Dataset.from_tensor_slices(noise(6)).batch(params["batch_size"])

    per_host = tpu.InputPipelineConfig.PER_HOST_V2
    config = tpu.RunConfig(tpu.TPUConfig(2, 8, per_host_input_for_training=per_host))
    sizes = {f"{mode}_batch_size": 2 for mode in ("train", "eval", "predict")}
    estimator = tpu.TPUEstimator(model, folder, config, use_tpu=False, **sizes)
    estimator.train(batches, max_steps=3)
    return [estimator.evaluate(batches, steps=2), list(estimator.predict(batches))]


@cases(
    {
        "one_device": lambda distribute: distribute.OneDeviceStrategy("device:CPU:0"),
        "mirrored": lambda distribute: distribute.MirroredStrategy(num_gpus=0),
    }
)
def strategy(make, folder):
    def model(features, mode):
        loss = tf.reduce_mean((tf.get_variable("w", initializer=1.0) * features - 2) ** 2)
        step = momentum().minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    config = tf.estimator.RunConfig(folder, train_distribute=make(tf.contrib.distribute))
    estimator = tf.estimator.Estimator(model, config=config)
    estimator.train(lambda: tf.data.Dataset.from_tensors(noise(4)).repeat(), steps=3)
    return estimator.get_variable_value("w")


@case
def distributions(folder):
    module = tf.contrib.distributions
    a = module.MultivariateNormalDiag(noise(2, 3), noise(3, seed=1))
    b = module.MultivariateNormalDiag(noise(3, seed=2), scale_identity_multiplier=2.0)
    values = [a.log_prob(noise(3)), a.entropy(), a.stddev(), module.kl_divergence(a, b)]
    values.append(module.Beta(2.0, 3.0).prob(0.4))
    for way in ("lower", "higher", "nearest"):
        values.append([module.percentile(noise(6), q, interpolation=way) for q in (0, 30, 50, 100)])
    values.append(module.percentile(noise(2, 3, 4), 40, axis=[0, -1], keep_dims=True))
    return [a.sample(5).shape.as_list(), run(values)]


@case
def small_modules(folder):
    contrib = tf.contrib
    table = contrib.lookup.HashTable(contrib.lookup.KeyValueTensorInitializer(["a"], [7]), -1)
    words = contrib.lookup.index_to_string_table_from_tensor(mapping=["a", "b"])
    ids = contrib.lookup.index_table_from_tensor(mapping=["a", "b"])
    with tf.name_scope("outer"):
        scope = contrib.framework.get_name_scope()
    tf.Variable(noise(2, 3))
    size = contrib.tfprof.model_analyzer.print_model_analysis(tf.get_default_graph())
    values = [
        table.lookup(tf.constant(["a", "z"])),
        words.lookup(tf.constant([1, 5], tf.int64)),
        ids.lookup(tf.constant(["b", "z"])),
        contrib.stateless.stateless_random_normal([2], [1, 2]),
        contrib.nn.conv1d_transpose(noise(1, 2, 1), noise(2, 1, 1), [1, 4, 1], 2),
        contrib.framework.with_same_shape(tf.ones(2), tf.zeros(2)),
    ]
    return [scope, size.total_parameters, contrib.util.constant_value(tf.ones(2)), run(values)]


def hparams():
    return tf.contrib.training.HParams(
        count=1, rate=0.5, name="a", on=True, sizes=[1, 2], tags=["x"], pair=(1.0, 2.0), free=None
    )


@case
def hparams_parse(folder):
    texts = (
        "|count=3,rate=2|rate=-1e-3, on=false|on=0|on=7|on=TRUE|count=1.5|count=|name=|name=a b"
        "|name = b/c.d ,count=2,| count=2|sizes=[3, 4 5]|sizes=[]|sizes=3|count=[1]|sizes[0]=5"
        "|count[0]=5|tags=[p,q]|pair=[1]|other=1|count=1,count=2|count|name=[a|name=a=b|rate=inf"
        "|sizes=[1] ,count=2|count=2\n|name=b\n|sizes=[1]\n"
    )

    def changes(text):
        before, after = hparams().values(), hparams().parse(text).values()
        return {name: value for name, value in after.items() if value != before[name]}

    return {text: outcome(changes, text) for text in texts.split("|")}


@case
def hparams_parse_values(folder):
    parse = functools.partial(tf.contrib.training.parse_values, type_map={"a": int, "a.b": str})
    texts = [
        "a[0]=1,a[ 3 ]=2",
        "a[0]=1,a[0]=2",
        "a=[1],a[0]=2",
        "a[0]=2,a=[1]",
        "a[0]=[1]",
        "a.b=c",
    ]
    return [[outcome(parse, text) for text in texts], parse("z=1,a=2", ignore_unknown=True)]


@case
def hparams_types(folder):
    def stored(name, value):
        return getattr(hparams().override_from_dict({name: value}), name)

    values = [2, 2.5, True, "b", None, [3], (3,), [0.5], np.int64(4), np.float32(0.25)]
    names = ["count", "rate", "name", "on", "sizes", "pair", "other"]
    table = {name: " ".join(outcome(stored, name, value) for value in values) for name in names}
    return [table, [outcome(stored, "free", value) for value in values[:6]]]


@case
def hparams_methods(folder):
    params = hparams()
    results = [str(params), repr(params), params.to_json(sort_keys=True), "rate" in params]
    asked = [("rate", 1), ("rate", "x"), ("sizes", 1), ("count", [1]), ("other", 3), ("free", 2)]
    results += [outcome(params.get, *each) for each in asked]
    added = [("rate", 1), ("values", 1), ("empty", []), ("free", 3)]
    results += [outcome(params.add_hparam, *each) for each in added]
    params.del_hparam("count")
    params.parse_json('{"rate": 3, "sizes": [9]}').name = 5
    return [results, outcome(params.to_json, sort_keys=True)]


def write_mnist(folder, compress=gzip.compress, suffix=".gz"):
    for part, count in (("train", 7), ("t10k", 2)):
        arrays = {"images-idx3": pixels(count, 2, 2), "labels-idx1": pixels(count) % 10}
        for kind, array in arrays.items():
            header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
            path = Path(folder, f"{part}-{kind}-ubyte{suffix}")
            path.write_bytes(compress(header + array.tobytes()))


@cases({"flat": {"one_hot": True}, "bytes": {"dtype": tf.uint8, "reshape": False}})
def mnist(options, folder):
    from tensorflow.examples.tutorials.mnist import input_data

    write_mnist(folder)
    sets = input_data.read_data_sets(folder, validation_size=2, seed=5, **options)
    arrays = [array for _ in range(5) for array in sets.train.next_batch(3)]
    arrays += [sets.validation.images, sets.test.labels]
    return [[[each.dtype.name, *digest(each)] for each in arrays], sets.train.epochs_completed]


if __name__ == "__main__":
    assert tf.__version__.startswith("1.15"), "Only TensorFlow 1.15 may write the expected values."
    lines = []
    for name in CASES:
        with tempfile.TemporaryDirectory() as folder:
            lines.append(f'"{name}": {json.dumps(result_of(name, folder))}')
    EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
