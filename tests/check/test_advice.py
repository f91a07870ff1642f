"""A remedy can be followed, a fault is reported once, and only the script is blamed."""

import runpy

import pytest
import tensorflow.compat.v1 as tf

from npu_bridge.check.report import cut_failures
from npu_bridge.check.report.findings import Finding, Report
from npu_bridge.graph.source_lines import SourceLine

TABLE = "table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2.0]), 0.0)\n"
GEARS = "input_shape='x:-1,4', dynamic_dims='8;4', dynamic_node_type=1"
FED = "x = tf.placeholder(tf.float32, [None, 4], 'x')\n"


def found(report):
    return [(finding.kind, finding.grade) for finding in report.findings]


@pytest.mark.parametrize(
    ("script", "may_move"),
    [
        (TABLE + "y = loss_of(DATA * table.lookup(tf.constant(1)))", False),
        ("y = tf.py_func(abs, [loss_of(tf.constant(DATA))], tf.float32)", False),
        ("y = loss_of(tf.reshape(tf.py_func(lambda: DATA, [], tf.float32), [8, 4]))", True),
    ],
)
def test_only_work_that_a_dataset_can_do_is_sent_there(check, script, may_move):
    (finding,) = check(f"{script}\ntrain(y)").findings
    assert ("work into the dataset" in finding.remedy) == may_move
    assert check(f"{script}\ntrain(y, mix_compile_mode=True)").findings == []


def test_mixed_compilation_is_not_offered_beside_gears(check):
    script = FED + "train(tf.py_func(abs, [loss_of(x)], tf.float32), lambda _: {x: DATA}, %s)"
    (finding,) = check(script % GEARS).findings
    assert "mix_compile_mode with dynamic_input in place of the gears" in finding.remedy
    assert found(check(script % f"{GEARS}, mix_compile_mode=True")) == [("bad-option", "error")]
    assert check(script % "mix_compile_mode=True, dynamic_input=True").findings == []


@pytest.mark.parametrize("has_loop", [False, True])
def test_dynamic_input_is_offered_with_what_a_v1_loop_needs(check, has_loop):
    y = "tf.scan(tf.add, tf.layers.dense(x, 4))" if has_loop else "loss_of(x)"
    report = check(FED + f"train({y}, lambda step: {{x: DATA[step:]}})")
    (remedy,) = (f.remedy for f in report.findings if f.kind == "changing-shape")
    assert ("enable_control_flow_v2" in remedy) == has_loop


def test_a_dynamic_scale_is_not_told_to_become_one(check):
    (finding,) = check("""
        scaled = NPULossScaleOptimizer(sgd, ExponentialUpdateLossScaleManager(2.0, 1000))
        y = tf.layers.dense(tf.constant(DATA), 4) * 1e-3
        train(scaled.minimize(tf.reduce_mean(y) * 1e8), precision_mode="allow_mix_precision")
    """).findings
    assert (finding.kind, "loss scale" in finding.remedy) == ("gradient-overflow", False)


def test_training_and_evaluation_share_a_finding(check):
    report = check("""
        def fn(features, mode):
            x = tf.cast(tf.not_equal(tf.cast(features, tf.int64), 0), tf.float32)
            if mode == "eval":
                x *= tf.cast(tf.not_equal(tf.cast(features, tf.int64), 5), tf.float32)
            return model_fn(x, mode)
        NPUEstimator(fn, "model", NPURunConfig()).train(batches, steps=2).evaluate(batches, 2)
    """)
    assert [(f.op, f.remedy) for f in report.findings] == [("NotEqual", "Cast to int32.")]


def test_a_canned_estimator_is_not_blamed_at_each_call(check):
    report = check("""
        def data():
            return batches().map(lambda x: ({"x": x * 1e6}, x[:, :1]))
        config = tf.estimator.RunConfig("model", session_config=config_of())
        column = tf.feature_column.numeric_column("x", 4)
        job = tf.estimator.DNNRegressor([4], [column], config=config)
        job.train(data, steps=1)
        job.evaluate(data, 1)
    """)
    ops = [(finding.kind, finding.op) for finding in report.findings]
    assert "overflow" in dict(ops) and len(ops) == len(set(ops))


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        (("It needs 3 MiB.", None), ("It needs 1.5 GiB.", None), 1),
        (("a/Exp reaches 1e+09 at 1 op", "a/Exp"), ("b/Exp reaches 7e+04 at 2 ops", "b/Exp"), 1),
        (("There is no '1.cfg'.", None), ("There is no '2.cfg'.", None), 2),
        (("Abs computes in int64", "Abs"), ("Abs_1 computes in int16", "Abs_1"), 2),
    ],
)
def test_findings_that_differ_only_in_figures_come_once_at_their_worst(first, second, count):
    report = Report()
    for grade, (message, op) in (("warning", first), ("error", second)):
        report.add(Finding("overflow", grade, message, "", SourceLine("a.py", 1), op))
    assert (len(report.findings), report.ok) == (count, False)


@pytest.mark.parametrize(
    "fetch",
    [
        "tf.metrics.mean_iou(tf.zeros([8, 4]), tf.cast(y > 0, tf.int32), 2)",
        "tf.math.confusion_matrix(tf.zeros([8], tf.int32), tf.cast(y[:, 0] > 0, tf.int32))",
        "tf.keras.metrics.sparse_categorical_crossentropy(tf.zeros([8]), tf.nn.softmax(y))",
        "tf.nn.weighted_moments(y, [0], tf.ones([8, 4])), tf.math.zero_fraction(y)",
        "tf.keras.layers.Discretization([0.0])(y), tf.nn.ctc_greedy_decoder(y[:, None], [8])",
    ],
)
def test_the_types_inside_a_library_are_not_blamed(check, fetch):
    report = check(f"""
        y = tf.layers.dense(tf.constant(DATA), 4)
        fetch = {fetch}
        with session() as sess:
            sess.run(tf.local_variables_initializer())
            sess.run([y, fetch])
    """)
    assert (report.findings, report.inference_steps) == ([], 1)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ("tf.nn.l2_normalize(tf.cast(y, tf.float64))", [("unsupported-type", "warning")]),
        ("tf.image.rgb_to_hsv(y[:, :3]), tf.image.psnr(y[None], y[None] + 1, 1.0)", []),
        ("tf.where(y > 0, tf.log(y), y)", [("non-finite", "warning")]),
        ("tf.keras.activations.elu(y * 100, 0.5)", []),
    ],
)
def test_what_the_script_hands_a_library_is_still_blamed(check, y, expected):
    assert found(check(f"y = tf.layers.dense(tf.constant(DATA), 4)\ntrain([{y}])")) == expected


CUT = {
    "times = [1, 2][2:]\nprint(1 / sum(times))": True,
    "print(1 / 0)": False,
    "losses = [1]\nlosses[100]": True,
    "max([1, 2][5:])": True,
    "{1: 2}[1000]": True,
    "for i in range(3):\n    if i == 100: best = i\nprint(best)": True,
    "print(typo)": False,
    "best = None\nfor i in range(3):\n    if i == 100: best = i\nprint(best + 1)": True,
    "print(None + 1)": False,
    "w = tf.Variable(1.0)\nsession().run(tf.assert_less(w, 0.1))": True,
    "x = tf.placeholder('float')\nsession().run(tf.assert_less(x, 0.1), {x: 1})": False,
    "NPUEstimator(lambda features: 1 / len([]), config=NPURunConfig()).train(batches)": False,
    "class Timer(tf.train.SessionRunHook):\n    def end(self, session): 1 / len([])\n"
    "NPUEstimator(model_fn, 'm', NPURunConfig()).train(batches, [Timer()], 1)": True,
}


@pytest.mark.parametrize("script", CUT)
def test_a_failure_is_excused_only_if_more_steps_could_avoid_it(write_script, script):
    with tf.Graph().as_default(), pytest.raises(Exception) as failure:
        runpy.run_path(str(write_script(script)))
    assert cut_failures.may_need_more_steps(failure.value) == CUT[script]


def test_a_nan_loss_ends_an_estimator_with_one_error(check):
    report = check("""
        fn = lambda features, mode: model_fn(tf.log(features), mode)
        NPUEstimator(fn, "model", NPURunConfig()).train(batches, steps=5)
    """)
    assert [(f.kind, f.grade, f.op) for f in report.findings] == [("non-finite", "error", "Log")]


def test_a_nan_loss_is_seen_though_the_step_does_not_compute_it(check):
    script = FED + "train(sgd.minimize(tf.reduce_mean(tf.layers.dense(x, 1))), lambda _: {x: %s})"
    assert found(check(script % "DATA * np.nan")) == [("non-finite", "error")]


def test_a_loss_that_is_nan_only_once_is_a_warning(check):
    report = check(f"""
        {FED}
        scaled = NPULossScaleOptimizer(sgd, FixedLossScaleManager(1.0))
        feeds = lambda step: {{x: DATA if step == 1 else abs(DATA)}}
        train(scaled.minimize(loss_of(tf.log(x))), feeds)
    """)
    assert found(report) == [("non-finite", "warning")]


@pytest.mark.parametrize(
    "rows",
    [
        "tf.cast(ids, tf.int32)",
        "tf.cast(tf.floor(tf.sigmoid(tf.layers.dense(x, 64)) * 200), tf.int32)",
        "tf.cast(tf.concat([ids % 1.5 * 0, ids], 1)[:, 0], tf.int32)",
    ],
)
def test_ids_that_stay_as_they_are_and_small_coordinates_pass(check, rows):
    report = check(f"""
        {FED}
        ids = tf.placeholder(tf.float32, [8, 1])
        y = tf.gather(tf.Variable(tf.ones([5000, 4])), {rows})
        count = tf.cast(tf.reduce_sum(tf.tile(x[:1, :1] * 0 + 1, [3001, 1])), tf.int32)
        feeds = lambda _: {{x: DATA, ids: np.arange(3001, 3009)[:, None]}}
        sound = tf.cast(tf.round(tf.tanh(x) * 32000), tf.int16)
        train([loss_of(y), count, sound], feeds, precision_mode="force_fp16")
    """)
    assert "changed-index" not in dict(found(report))
