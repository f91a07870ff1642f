"""Loops are cut short, and what follows them is checked or named."""

import pytest

from npu_bridge.check.rules.memory import Memory
from npu_bridge.check.script import hooks

JOB = """
def fn(features, mode):
    x = features["x"] if isinstance(features, dict) else features
    loss = loss_of(x)
    if mode == "%s":
        loss = tf.reshape(tf.py_func(lambda v: v, [loss], tf.float32), [])
    step = sgd.minimize(loss, tf.train.get_global_step()) if mode == "train" else None
    return tf.estimator.EstimatorSpec(mode, loss[None], loss, step)
job = NPUEstimator(fn, "model", NPURunConfig(iterations_per_loop=100))
def serving():
    x = tf.placeholder(tf.float32, [8, 4])
    return tf.estimator.export.ServingInputReceiver({"x": x}, x)
"""
KERAS = """
tf.keras.backend.set_session(tf.Session(config=config_of()))
model = tf.keras.Sequential([tf.keras.layers.Dense(4, input_shape=(4,))])
model.compile("sgd", "mse")
"""
STEP = "step = sgd.minimize(loss_of(tf.constant(DATA)), tf.train.get_or_create_global_step())\n"


def found(report):
    return [(finding.kind, finding.grade) for finding in report.findings]


def test_an_estimator_goes_on_to_evaluate_predict_and_export(check):
    report = check(
        JOB % "eval"
        + "for epoch in range(500):\n"
        + "    job.train(batches, steps=10**6)\n"
        + "    job.evaluate(batches)['loss']\n"
        + "list(job.predict(batches))\n"
        + "job.export_saved_model('export', serving)"
    )
    assert report.phases == ["training", "evaluation", "prediction", "export"]
    assert (report.training_steps, report.inference_steps) == (3, 3 + 60)
    assert found(report) == [("host-op", "error")]


def test_train_and_evaluate_makes_its_final_export(check):
    report = check(
        JOB % "infer"
        + "final = tf.estimator.FinalExporter('final', serving)\n"
        + "spec = tf.estimator.EvalSpec(batches, exporters=final)\n"
        + "tf.estimator.train_and_evaluate(job, tf.estimator.TrainSpec(batches, 10**6), spec)"
    )
    assert report.phases == ["training", "evaluation", "export"]
    assert found(report) == [("host-op", "error")]


@pytest.mark.parametrize(
    "data", ["rows, rows, 8", "iter(lambda: (DATA, DATA), None), steps_per_epoch=10**6"]
)
def test_keras_validates_and_goes_on(check, data):
    report = check(
        KERAS
        + "rows = np.tile(DATA, (50, 1))\n"
        + "best = tf.keras.callbacks.ModelCheckpoint('{val_loss}.h5')\n"
        + f"model.fit({data}, epochs=10**6, validation_data=(DATA, DATA), callbacks=[best])\n"
        + "assert np.allclose(*model.predict(rows, 8)[[0, -8]])\n"
        + "model.save('model.h5')"
    )
    assert report.phases == ["training", "evaluation", "prediction", "export"]
    assert (report.training_steps, found(report)) == (3, [])


@pytest.mark.parametrize(
    "opening",
    [
        "with tf.train.MonitoredTrainingSession(config=config_of()) as sess:\n    asked = sess\n",
        "asked = tf.train.Supervisor()\nwith asked.managed_session(config=config_of()) as sess:\n",
    ],
)
def test_a_loop_that_asks_whether_to_stop_goes_on_to_freeze(check, opening):
    report = check(
        STEP
        + opening
        + "    while not asked.should_stop():\n        sess.run(step)\n"
        + "with tf.Graph().as_default() as graph:\n"
        + "    tf.py_func(abs, [loss_of(tf.placeholder('float', [1, 4]))], 'float', name='y')\n"
        + "    tf.graph_util.convert_variables_to_constants(session(), graph.as_graph_def(), ['y'])"
    )
    assert (report.training_steps, report.phases) == (3, ["training", "freezing"])
    assert found(report) == [("host-op", "error")]


@pytest.mark.parametrize(
    ("inside", "after", "expected", "named"),
    [
        ("print(i)", "print('done'); sess.close()", [], ""),
        ("pass", "tf.train.Saver().save(sess, 'm')", [("not-reached", "warning")], "save()"),
        ("if i == 500: evaluate()", "pass", [("not-reached", "warning")], "evaluate()"),
        ("pass", "plot()", [("not-reached", "note")], "plot()"),
    ],
)
def test_a_hand_written_loop_says_what_it_did_not_reach(check, inside, after, expected, named):
    report = check(
        STEP
        + f"def fit(sess):\n    for i in range(1000):\n        sess.run(step)\n        {inside}\n"
        + f"def main():\n    sess = session()\n    fit(sess)\n    {after}\n"
        + "main()\ndef unused(): export()"
    )
    assert (report.training_steps, found(report)) == (3, expected)
    assert all(named in finding.message for finding in report.findings)


def test_a_loop_that_waits_for_a_step_it_will_never_reach_is_ended(check):
    report = check(
        JOB % "none"
        + "while not job.latest_checkpoint() or job.get_variable_value('global_step') < 10**6:\n"
        + "    job.train(batches, steps=100)\n"
        + "job.evaluate(batches)"
    )
    assert (report.training_steps, found(report)) == (3, [("not-reached", "warning")])


@pytest.mark.parametrize("is_one_shot", [False, True])
@pytest.mark.parametrize(
    ("pipeline", "said"),
    [
        ("range(8 * 10**9 + 3).batch(8).repeat()", "number 1,000,000,001, with 3 of 8"),
        ("range(900).filter(lambda i: i % 3 > 0).shuffle(4).batch(16)", "number 38, with 8 of 16"),
        ("range(800).batch(8).repeat()", None),
        ("range(803).repeat().batch(8)", None),
        ("range(803).batch(8).take(50)", None),
    ],
)
def test_a_short_last_batch_is_seen_however_late(check, pipeline, said, is_one_shot):
    report = check(f"""
        rows = tf.data.Dataset.{pipeline}.map(lambda i: tf.cast(i[:, None], "float32"))
        iterator = tf.data.make_{"one_shot" if is_one_shot else "initializable"}_iterator(rows)
        step = sgd.minimize(loss_of(iterator.get_next() % 2))
        sess = session()
        {"" if is_one_shot else "sess.run(iterator.initializer)"}
        while True:
            sess.run(step)
    """)
    (finding,) = (each for each in report.findings if "shape" in each.kind)
    assert finding.kind == ("changing-shape" if said else "unknown-shape")
    assert (said or "") in finding.message


def test_a_generator_is_not_read_ahead_and_gets_a_warning(check):
    report = check("""
        once = iter(np.tile(DATA, (9, 1)))
        rows = tf.data.Dataset.from_generator(lambda: once, tf.float32, [4]).batch(8)
        train(sgd.minimize(loss_of(tf.data.make_one_shot_iterator(rows).get_next())))
    """)
    assert (report.training_steps, found(report)) == (3, [("unknown-shape", "warning")])


def test_a_short_last_batch_of_arrays_is_seen(check):
    report = check(KERAS + "model.fit(*[np.tile(DATA, (101, 1))] * 2, 16, verbose=0)")
    assert found(report) == [("changing-shape", "warning")]
    assert "Batch 51 is short: it has 8 of 16" in report.findings[0].message


def test_a_fault_of_a_rule_is_not_the_scripts(check, monkeypatch):
    monkeypatch.setattr(hooks, "RULES", [Memory])
    monkeypatch.setattr(Memory, "watch", lambda *_: 1 / 0)
    report = check(STEP + "train(step)")
    assert (report.training_steps, found(report)) == (3, [("check-crashed", "error")])
