"""A check leaves the user's files as they were, and the script sees its own changes."""

import runpy

import pytest
import tensorflow.compat.v1 as tf

ESTIMATOR = """
config = NPURunConfig(model_dir="out", save_checkpoints_steps=1, keep_checkpoint_max=2,
                      save_summary_steps=1)
estimator = NPUEstimator(model_fn, config=config)
"""


@pytest.fixture
def check_in_job(check, write_script, tmp_path, contents):
    """Check a script beside a real job of two steps, and require that no file changes."""
    with tf.Graph().as_default():
        runpy.run_path(str(write_script(ESTIMATOR + "estimator.train(batches, max_steps=2)")))
    (tmp_path / "out" / "notes.txt").write_text("mine")
    before = contents(tmp_path)

    def run(body, steps=100):
        report = check(ESTIMATOR + body, steps)
        assert contents(tmp_path) == before
        return report

    return run


def test_a_job_resumes_saves_prunes_evaluates_and_exports(check_in_job):
    report = check_in_job("""
hook = tf.train.ProfilerHook(save_steps=1, output_dir="out")
estimator.train(batches, max_steps=6, hooks=[hook])
assert not tf.gfile.Glob("out/model.ckpt-2*")
assert estimator.evaluate(batches, steps=1)["global_step"] == 6
assert estimator.get_variable_value("global_step") == 6

def serve():
    x = tf.placeholder(tf.float32, [8, 4])
    return tf.estimator.export.TensorServingInputReceiver(x, x)

def predict_fn(features, mode):
    return tf.estimator.EstimatorSpec(mode, loss_of(features))

export = NPUEstimator(predict_fn, config=config).export_saved_model("out/export", serve)
with tf.Session(graph=tf.Graph()) as sess:
    tf.saved_model.load(sess, ["serve"], export)
    assert sess.run("global_step:0") == 6
""")
    assert (report.findings, report.training_steps) == ([], 4)


@pytest.mark.parametrize(
    "clear",
    [
        "shutil.rmtree('out'); os.mkdir('out')",
        "tf.gfile.DeleteRecursively('out'); assert not os.path.exists('out')",
        "[os.remove(entry.path) for entry in os.scandir('out')]; assert not os.listdir('out')",
        "shutil.move('out', 'old'); assert open('old/notes.txt').read() == 'mine'",
    ],
)
def test_a_script_that_clears_its_folder_starts_afresh(check_in_job, clear):
    report = check_in_job(f"{clear}\nestimator.train(batches, max_steps=2)")
    assert (report.findings, report.training_steps) == ([], 2)


def test_a_finished_job_is_not_clean(check_in_job):
    report = check_in_job(
        "estimator.train(batches, max_steps=2)\nestimator.evaluate(batches, 4)", 3
    )
    assert [(found.kind, found.grade) for found in report.findings] == [("not-trained", "error")]


def test_savers_keras_dumps_and_plain_writes(check_in_job):
    report = check_in_job("""
with open("out/notes.txt", "a") as notes:
    notes.write(" and more")
assert tf.gfile.GFile("out/notes.txt").read() == "mine and more"
shutil.copy2("out/notes.txt", "out/graph.pbtxt")

options = dict(enable_dump=True, dump_path="out", profiling_mode=True,
               profiling_options='{"output": "profile", "task_trace": "on"}')
sess = tf.Session(config=config_of(**options))
tf.keras.backend.set_session(sess)
try:
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[4])])
    model.compile("sgd", "mse")
    callbacks = [tf.keras.callbacks.ModelCheckpoint("out/best.h5"),
                 tf.keras.callbacks.TensorBoard("board")]
    model.fit(DATA, DATA[:, 0], batch_size=4, epochs=2, verbose=0, callbacks=callbacks)
    model.load_weights("out/best.h5")
    model.save_weights("weights/last")
    model.load_weights("weights/last")
    saver = tf.train.Saver()
    saver.save(sess, "out/model.ckpt", global_step=2)
    saver.restore(sess, "out/model.ckpt-2")
finally:
    tf.keras.backend.set_session(None)
    sess.close()
""")
    assert (report.findings, report.training_steps) == ([], 4)


def test_data_that_a_script_writes_can_be_read_by_its_pipeline(check, tmp_path):
    (tmp_path / "old.txt").write_text("1\n")
    report = check("""
        for name in ("old.txt", "new.txt"):
            with open(name, "w") as file:
                file.write("2\\n")
        lines = tf.data.make_one_shot_iterator(tf.data.TextLineDataset(["old.txt", "new.txt"]))
        with session() as sess:
            assert [sess.run(lines.get_next()) for _ in range(2)] == [b"2", b"2"]
        train(loss_of(tf.constant(DATA)))
    """)
    assert report.findings == []
    assert (tmp_path / "old.txt").read_text() == "1\n"
