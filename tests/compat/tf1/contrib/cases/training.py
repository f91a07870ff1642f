"""Optimizers, estimators and hyperparameters."""

import functools

import numpy as np
import tensorflow as tf

from .support import (
    case,
    cases,
    digest,
    momentum,
    noise,
    outcome,
    run,
)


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
