"""For each kind of finding, a script that has the fault and a sound one that is otherwise equal."""

MIXED = "precision_mode='allow_mix_precision'"
STEP = "sgd.minimize(loss_of(tf.constant(DATA)))"
DYNAMIC = "ExponentialUpdateLossScaleManager(2.0**32, 1000)"
OWN_SCALER = f"""
npu_plugin.set_device_sat_mode(@)
scale = tf.Variable(2.0**32, trainable=False)
pairs = sgd.compute_gradients(loss_of(tf.constant(DATA)) * scale)
good = tf.reduce_all([tf.reduce_all(tf.is_finite(g)) for g, _ in pairs])  # here
apply = lambda: sgd.apply_gradients([(g / scale, v) for g, v in pairs])
train(tf.cond(good, apply, lambda: tf.group(scale.assign(scale / 2))), {MIXED})
"""
FED = "x = tf.placeholder(tf.float32, [None, 4], 'x')  # here\nop = sgd.minimize(loss_of(x))\n"
IDS = """
ids, table = tf.placeholder(tf.float32, [8, 1]), tf.Variable(tf.random_normal([5000, 4]))
feeds = lambda _: {ids: np.arange(8)[:, None] + @}
"""
LOOP = """
with session(iterations_per_loop=1000000) as sess:
    sess.run(ready)
    loop = util.set_iteration_per_loop(sess, sgd.minimize(loss_of(x)), 1000000)
    sess.run(tf.global_variables_initializer())
    sess.run(loop, feeds)
"""

# The kind, its grade, the script, and what stands for @ in the faulty one and in the sound one.
CASES = {
    "overflow": (
        "overflow",
        "error",
        "x = tf.layers.dense(tf.constant(DATA) * @, 4)\ny = tf.square(x)  # here\n"
        "train(loss_of(y), precision_mode='force_fp16')",
        "1000",
        "10",
    ),
    "overflow inside a while loop": (
        "overflow",
        "error",
        "x = tf.layers.dense(tf.constant(DATA), 4)\n"
        "_, y = tf.while_loop(lambda i, y: i < @, lambda i, y: (i + 1, y * 100), (0, x))  # here\n"
        "train(loss_of(y), precision_mode='force_fp16')",
        "4",
        "1",
    ),
    "overflow with no mode": (
        "overflow",
        "warning",
        "x = tf.placeholder(tf.float32, [8, 4])\n"
        "y = tf.layers.dense(x, 4)  # here\ntrain(y, lambda _: {x: DATA * @})",
        "1e6",
        "1",
    ),
    "fixed scale": (
        "gradient-overflow",
        "error",
        f"train(NPULossScaleOptimizer(sgd, @).minimize(loss_of(tf.constant(DATA))), {MIXED})",
        "FixedLossScaleManager(2.0**32)",
        DYNAMIC,
    ),
    "vanishing": (
        "vanishing-gradient",
        "warning",
        f"train(@.minimize(loss_of(tf.constant(DATA)) * 1e-8), {MIXED})",
        "sgd",
        "NPULossScaleOptimizer(sgd, FixedLossScaleManager(2.0**20))",
    ),
    "mask": (
        "clamped-constant",
        "note",
        "mask = tf.placeholder(tf.float32, [8, 4])\n"
        "scores = tf.layers.dense(tf.constant(DATA), 4) + (1 - mask) * @  # here\n"
        "op = sgd.minimize(loss_of(tf.nn.softmax(scores)))\n"
        "train(op, lambda _: {mask: DATA > -1}, precision_mode='force_fp16')",
        "-1e9",
        "-1e4",
    ),
    "declared float16": (
        "overflow",
        "error",
        "x = tf.cast(tf.layers.dense(tf.constant(DATA), 4) * @, tf.float16)\n"
        "y = tf.matmul(x, x, transpose_a=True)  # here\n"
        "train(loss_of(tf.cast(y, tf.float32)), precision_mode='must_keep_origin_dtype')",
        "300",
        "3",
    ),
    "cast to float16 in a function": (
        "overflow",
        "error",
        "narrow = tf.function(lambda x: tf.cast(x, tf.float16), autograph=False)\n"
        "y = narrow(tf.cast(tf.layers.dense(tf.constant(DATA), 4), tf.int32) * @)  # here\n"
        "train(y)",
        "100000",
        "1",
    ),
    "declared gradient": (
        "gradient-overflow",
        "error",
        "y = tf.cast(tf.cast(tf.layers.dense(tf.constant(DATA), 4), tf.float16), tf.float32)\n"
        "train(NPULossScaleOptimizer(sgd, @).minimize(tf.reduce_mean(y)),"
        "precision_mode_v2='origin')",
        "FixedLossScaleManager(2.0**32)",
        DYNAMIC,
    ),
    "online inference": (
        "overflow",
        "warning",
        "y = tf.exp(tf.layers.dense(tf.constant(DATA), 4) + 12)  # here\n"
        "train(y, graph_run_mode=@)",
        "0",
        "1",
    ),
    "inf mask": (
        "non-finite",
        "warning",
        "mask = tf.constant([0, 0, 0, @])\n"
        "scores = tf.layers.dense(tf.constant(DATA), 4) + mask  # here\n"
        f"train(sgd.minimize(loss_of(tf.nn.softmax(scores))), {MIXED})",
        "-np.inf",
        "-1e4",
    ),
    "large NaN constant": (
        "non-finite",
        "warning",
        "filler = np.full([8, 4096], @, 'float32') * np.arange(4096, dtype='float32')\n"
        "x = tf.clip_by_value(tf.layers.dense(tf.constant(DATA), 4096), -np.inf, 1)\n"
        "train(tf.where(x < 2, x, filler))  # here",
        "np.nan",
        "0",
    ),
    "fed inf": (
        "non-finite",
        "warning",
        "mask = tf.placeholder(tf.float32, [4])\n"
        "y = tf.layers.dense(tf.constant(DATA), 4) + mask  # here\n"
        "train(tf.nn.softmax(y), lambda _: {mask: [0, 0, 0, @]})",
        "-np.inf",
        "-1e4",
    ),
    "NaN loss": (
        "non-finite",
        "error",
        "x = tf.log(tf.layers.dense(tf.constant(DATA), 4) + @)  # here\n"
        "train(sgd.minimize(loss_of(x)))",
        "0",
        "10",
    ),
    "ids beside features": (
        "changed-index",
        "error",
        IDS + "both = tf.concat([ids, DATA], 1)  # here\n"
        "rows = tf.gather(table, tf.cast(both[:, 0], tf.int32))\n"
        "train(sgd.minimize(loss_of(rows)), feeds, precision_mode='force_fp16')",
        "3001",
        "2001",
    ),
    "ids with an offset": (
        "changed-index",
        "error",
        IDS
        + "rows = tf.gather(table, tf.cast(ids - float(feeds(0)[ids].min()), tf.int32))  # here\n"
        "train(loss_of(rows), feeds, precision_mode='force_fp16')",
        "3001",
        "1",
    ),
    "compared ids": (
        "changed-index",
        "error",
        IDS + "same = tf.equal(ids, tf.transpose(ids))  # here\n"
        "train(loss_of(tf.cast(same, tf.float32)), feeds, precision_mode='force_fp16')",
        "3001",
        "2001",
    ),
    "ids declared float16": (
        "changed-index",
        "error",
        IDS + "half = tf.cast(ids, tf.float16)  # here\n"
        "train(loss_of(tf.gather(table, tf.cast(half, tf.int32))), feeds,"
        "precision_mode_v2='origin')",
        "3001",
        "2001",
    ),
    "ids in bfloat16": (
        "changed-index",
        "error",
        IDS + "picked = tf.matmul(tf.eye(8), ids)  # here\n"
        "train(tf.cast(picked, tf.int32), feeds, precision_mode_v2='mixed_bfloat16')",
        "301",
        "201",
    ),
    "cancellation": (
        "lost-digits",
        "warning",
        "x = tf.layers.dense(tf.constant(DATA), 4) + @\nx = tf.reshape(x, [4, 8])\n"
        f"x = x - tf.reduce_mean(x)  # here\ntrain(sgd.minimize(loss_of(x)), {MIXED})",
        "4096",
        "4",
    ),
    "variance by squares, in a loop": (
        "lost-digits",
        "warning",
        "def body(i, x):\n"
        "    y = tf.matmul(x, tf.eye(4)) + @\n"
        "    square, mean = tf.reduce_mean(y * y, 1, True), tf.reduce_mean(y, 1, True)\n"
        "    return i + 1, x + tf.tanh(square - mean * mean)  # here\n"
        "_, x = tf.while_loop(lambda i, x: i < 2, body, (0, tf.tile(DATA, [4, 1])))\n"
        f"train(loss_of(x), {MIXED})",
        "100",
        "0",
    ),
    "flushed": (
        "underflow",
        "warning",
        "x = tf.layers.dense(tf.constant(DATA), 4) * 1e-4\n"
        f"x = x * @  # here\ntrain(loss_of(x * 1e4), {MIXED})",
        "1e-4",
        "1",
    ),
    "flushed epsilon": (
        "underflow",
        "error",
        "x = tf.nn.relu(tf.layers.dense(tf.constant(DATA), 4))\n"
        f"train(tf.log(x + @), {MIXED})  # here",
        "1e-10",
        "1e-3",
    ),
    "float64": (
        "unsupported-type",
        "error",
        "x = tf.layers.dense(tf.constant(DATA, @), 4)  # here\n"
        "train(sgd.minimize(tf.reduce_mean(x * x)))",
        "tf.float64",
        "tf.float32",
    ),
    "int64": (
        "unsupported-type",
        "warning",
        "x = tf.layers.dense(tf.constant(DATA), 4)\nright = tf.equal(tf.argmax(x, 1), 1)\n"
        "train([right, tf.abs(tf.cast(x, @))])  # here",
        "tf.int64",
        "tf.int32",
    ),
    "no float32": (
        "unsupported-type",
        "error",
        "x = tf.reshape(tf.layers.dense(tf.constant(DATA), 4), [1, 8, 4, 1])\n"
        "train(tf.nn.max_pool(x, 2, 2, 'SAME'), precision_mode='@')  # here",
        "must_keep_origin_dtype",
        "force_fp32",
    ),
    "v1 loop": (
        "v1-control-flow",
        "error",
        "x = tf.placeholder(tf.float32, [None, 4])\n@\n"
        "y = tf.scan(lambda total, row: total + row, tf.layers.dense(x, 4))  # here\n"
        "tf.disable_control_flow_v2()\n"
        "train(y, lambda step: {x: DATA[step:]}, dynamic_input=True)",
        "",
        "tf.enable_control_flow_v2()",
    ),
    "v1 cond": (
        "v1-control-flow",
        "error",
        "x = tf.placeholder(tf.float32, [None, 4])\n"
        "y = tf.cond(x[0, 0] > 0, lambda: x, lambda: -x)  # here\n"
        "loss = tf.losses.mean_squared_error(x, tf.layers.dense(y, 4), tf.ones_like(x))\n"
        "train(loss, lambda step: {x: DATA[@:]}, dynamic_input=True)",
        "step",
        "1",
    ),
    "table in a dataset": (
        "table-in-dataset",
        "error",
        "table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2.0]), 0.0)\n"
        "data = batches().map(lambda x: x * table.lookup(tf.constant(1)))  # here\n"
        "it = tf.data.make_initializable_iterator(data)\nloss = loss_of(it.get_next())\n"
        "tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, it.initializer)\n"
        "train(loss, mix_compile_mode=@)",
        "False",
        "True",
    ),
    "moving statistics": (
        "skipped-step-state",
        "note",
        "x = tf.layers.dense(tf.constant(DATA), 4)\n"
        "x = tf.layers.batch_normalization(x, training=True)  # here\n"
        f"op = NPULossScaleOptimizer(sgd, {DYNAMIC}).minimize(loss_of(x))\n"
        f"train([op, @], {MIXED})",
        "tf.get_collection(tf.GraphKeys.UPDATE_OPS)",
        "[]",
    ),
    "profile folder": (
        "option",
        "warning",
        f"train({STEP}, profiling_mode=True,\n"
        """profiling_options='{"output": "@"}')  # here""",
        "not/there",
        ".",
    ),
    "tuning folder": (
        "option",
        "warning",
        f"train({STEP}, aoe_mode='1',\nwork_path='@')  # here",
        "not/there",
        ".",
    ),
    "rank table": (
        "rank-table",
        "warning",
        "open('t.json', 'w').write(str(dict(server_list=[dict(server_id='10.0.0.1', device=[\n"
        "dict(device_id=0, device_ip='@')])])))\nos.environ['RANK_TABLE_FILE'] = 't.json'\n"
        f"try: train({STEP})\nfinally: del os.environ['RANK_TABLE_FILE']",
        "{DEVICE_IP}",
        "192.0.2.1",
    ),
    "own scaler": ("loss-scaler", "error", OWN_SCALER, "0", "1"),
    "memory": (
        "memory",
        "error",
        f"train({STEP}, variable_memory_max_size='@')",
        "16",
        "1048576",
    ),
    "misspelt": (
        "option",
        "warning",
        f"options = dict(\n@='origin',  # here\n)\ntrain({STEP}, **options)",
        "precison_mode_v2",
        "precision_mode_v2",
    ),
    "bad value": (
        "bad-option",
        "error",
        f"train({STEP},\nprecision_mode='@')  # here",
        "force_fp61",
        "force_fp16",
    ),
    "misspelt keyword": (
        "bad-option",
        "error",
        f"NPURunConfig(@=2)  # here\ntrain({STEP})",
        "iteration_per_loop",
        "iterations_per_loop",
    ),
    "conflict": (
        "option-conflict",
        "warning",
        "open('list.json', 'w').write('{}')\n"
        f"train({STEP}, precision_mode='@',\nmodify_mixlist='list.json')  # here",
        "force_fp16",
        "allow_mix_precision",
    ),
    "missing file": (
        "missing-file",
        "warning",
        f"train({STEP}, fusion_switch_file='@')  # here",
        "fusion.cfg",
        "script.py",
    ),
    "steps": (
        "loop-size",
        "warning",
        "config = NPURunConfig(iterations_per_loop=10, model_dir='out')  # here\n"
        "NPUEstimator(model_fn, config=config).train(batches, max_steps=@)",
        "25",
        "30",
    ),
    "checkpoints": (
        "checkpoint-interval",
        "warning",
        "config = NPURunConfig(iterations_per_loop=10, save_checkpoints_steps=@)  # here\n"
        "NPUEstimator(model_fn, 'out', config).train(batches, max_steps=30)",
        "15",
        "20",
    ),
    "fed loop": (
        "loop-over-feed",
        "warning",
        "it = tf.data.make_initializable_iterator(batches())\nready = it.initializer\n"
        "x = it.get_next()\nfeeds = @" + LOOP.replace("feeds)", "feeds)  # here"),
        "{x: DATA}",
        "{}",
    ),
    "one shot": (
        "one-shot-iterator",
        "error",
        "it = tf.data.make_@_iterator(batches())  # here\nx, feeds = it.get_next(), {}\n"
        "ready = it._initializer or []" + LOOP,
        "one_shot",
        "initializable",
    ),
    "py_func": (
        "host-op",
        "error",
        "x = tf.py_func(lambda: DATA, [], tf.float32)  # here\nx.set_shape([8, 4])\n"
        "train(sgd.minimize(loss_of(x)), mix_compile_mode=@)",
        "False",
        "True",
    ),
    "strings": (
        "host-op",
        "error",
        "parse = lambda text: tf.strings.to_number(text)  # here\n"
        "texts = tf.data.Dataset.from_tensors(DATA.astype(str)).repeat()\n"
        "read = lambda data: tf.data.make_one_shot_iterator(data).get_next()\n"
        "loss = loss_of(@)\n"
        "check = tf.assert_less(loss, 2.0, message='too large')\n"
        "train([sgd.minimize(loss), tf.summary.scalar('loss', loss), check])",
        "parse(read(texts))",
        "read(texts.map(parse))",
    ),
    "lookup": (
        "host-op",
        "error",
        "table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2.0]), 0.0)\n"
        "factor = table.lookup(tf.constant(1))  # here\n"
        "train(sgd.minimize(loss_of(DATA * tf.ones([]) if @ else factor * DATA)))",
        "False",
        "True",
    ),
    "fed shapes": (
        "changing-shape",
        "warning",
        FED + "train(op, lambda step: {x: DATA[step:]}, dynamic_input=@)",
        "False",
        "True",
    ),
    "short batch": (
        "changing-shape",
        "warning",
        "data = tf.data.Dataset.from_tensor_slices(DATA).batch(5, @).repeat()\n"
        "x = tf.data.make_one_shot_iterator(data).get_next()  # here\n"
        "train(sgd.minimize(loss_of(x)))",
        "False",
        "True",
    ),
    "open batch size": (
        "unknown-shape",
        "note",
        "data = tf.data.Dataset.from_tensor_slices(DATA).repeat().batch(5, @)\n"
        "x = tf.data.make_one_shot_iterator(data).get_next()  # here\n"
        "train(sgd.minimize(loss_of(x)))",
        "False",
        "True",
    ),
    "range": (
        "undeclared-shape",
        "error",
        FED.replace("  # here", "") + "train(op, lambda step: {x: DATA[step:]}, dynamic_input=True,"
        "\ndynamic_inputs_shape_range='data:[@~8,4]')  # here",
        "7",
        "1",
    ),
    "failure": ("script-failed", "error", f"1 / @  # here\ntrain({STEP})", "0", "1"),
    "exit": ("script-failed", "error", f"if @: raise SystemExit(3)\ntrain({STEP})", "1", "0"),
    "host session": (
        "no-device",
        "error",
        f"train({STEP}, use_off_line=@)",
        "False",
        "True",
    ),
    "no step": ("no-steps", "error", f"op = {STEP}\ntrain(@)", "tf.no_op()", "op"),
    "only evaluates": (
        "not-trained",
        "warning",
        "loss = loss_of(tf.constant(DATA))\nop = sgd.minimize(loss)\ntrain(loss)\ntrain(@)",
        "loss",
        "op",
    ),
}
