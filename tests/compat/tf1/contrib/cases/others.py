"""The smaller modules."""

from pathlib import Path

import tensorflow as tf

from .support import case, digest, noise, pixels, run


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


@case
def graph_editor(folder):
    editor = tf.contrib.graph_editor
    a, b, c = (
        tf.constant(value, name=name) for value, name in [(2.0, "a"), (3.0, "b"), (5.0, "c")]
    )
    square = tf.multiply(a, a, "square")
    total = tf.add(square, b, "total")
    last = tf.negative(total, "last")
    middle = [square.op, total.op]
    selections = [
        editor.get_forward_walk_ops(a.op, inclusive=False),
        editor.get_forward_walk_ops([a], stop_at_ts=[total]),
        editor.get_backward_walk_ops(last.op, within_ops=[last.op, *middle]),
        editor.get_backward_walk_ops([last], stop_at_ts=[square]),
        editor.filter_ts(middle, True),
        editor.filter_ts_from_regex(middle, "a"),
        editor.select_ops("t.*l", graph=a.graph),
    ]
    _, info = editor.copy_with_input_replacements(editor.sgv(middle), {b: c})
    copy = info._transformed_ops[total.op]._outputs[0]
    changed = editor.reroute_ts([b], [a], can_modify=info._transformed_ops.values())
    editor.add_control_inputs(copy.op, [last.op])
    selections.append(copy.op.control_inputs)
    found = [sorted(each.name for each in selection) for selection in selections]
    return [found, copy.name, changed, run([last, copy, tf.gradients(copy, b)])]


@case
def renamed_modules(folder):
    from tensorflow.contrib.all_reduce.python import all_reduce
    from tensorflow.contrib.saved_model.python.saved_model import reader

    with tf.device("/cpu:0"):
        parts = [tf.constant(noise(4, seed=seed)) for seed in (0, 1)]
    sums = all_reduce.build_ring_all_reduce(parts, 1, 1, [0, 1], tf.add)
    with tf.contrib.compiler.jit.experimental_jit_scope():
        marked = tf.square(parts[0])
    dense = tf.contrib.keras.layers.Dense(1, kernel_initializer="ones")(parts[0][None])
    area = tf.contrib.staging.StagingArea([tf.float32])
    with tf.control_dependencies([area.put([dense])]):
        staged = area.get()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, f"{folder}/model", {"x": parts[0]}, {"y": dense})
    tags = list(reader.read_saved_model(f"{folder}/model").meta_graphs[0].meta_info_def.tags)
    return [tags, marked.op.get_attr("_XlaCompile"), run([sums, staged])]


@case
def eager(folder):
    from tensorflow.python.eager.context import eager_mode

    tfe = tf.contrib.eager
    with eager_mode():
        weight = tfe.Variable(3.0)
        gradients = tfe.implicit_gradients(lambda x: weight * weight * x)
        items = tfe.Iterator(tf.data.Dataset.from_tensor_slices([1.0, 2.0]))
        return [tfe.in_eager_mode(), [gradients(x)[0][0].numpy() for x in items]]


@case
def ode_with_a_step_for_each_interval(folder):
    solve = tf.contrib.integrate.odeint_fixed
    return run(solve(lambda y, t: -y, 1.0, [0.0, 1, 3], [0.5, 0.4], "midpoint"))


@case
def scale_of_a_normal(folder):
    normal = tf.contrib.distributions.MultivariateNormalDiag([0.0, 1], [2.0, -3])
    return run([normal.scale.diag, normal.scale.to_dense()])


@case
def components(folder):
    pixels = (noise(3, 12, 9) * 1.9 + 1).astype("int32")
    label = tf.contrib.image.connected_components
    return [digest(labels) for labels in run([label(pixels), label(pixels[0] > 0)])]


@case
def bag_of_words(folder):
    start, ids = tf.constant_initializer(noise(4, 2)), tf.constant([[1, 3, 0], [0, 0, 0]], "int64")
    bags = [tf.contrib.layers.bow_encoder(ids, 4, 2, sparse, start) for sparse in (True, False)]
    return run(bags), [variable.op.name for variable in tf.global_variables()]


@case
def lookups_without_a_table(folder):
    words = tf.constant(["a", "b"])
    ids = tf.contrib.lookup.string_to_index(tf.constant(["b", "c"]), words)
    return run([ids, tf.contrib.lookup.index_to_string(ids, words)])


@case
def sliding_windows(folder):
    rows = tf.data.Dataset.range(8)
    window = tf.contrib.data.sliding_window_batch
    sets = [
        rows.apply(window(3, 2)),
        rows.map(lambda i: (i, {"a": -i})).apply(window(2, None, 3, 2)),
    ]
    return run([tf.data.experimental.get_single_element(each.batch(9)) for each in sets])
