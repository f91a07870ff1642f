import os
import signal

from tests.support import assert_same_weights, batches, npu_estimator, weights


def test_resuming_does_not_rewrite_the_checkpoint_it_starts_from(tmp_path):
    estimator = npu_estimator(tmp_path).train(batches(), steps=2)
    (tmp_path / "model.ckpt-2.meta").unlink()  # As after a kill just before it was written.
    files = sorted(tmp_path.glob("model.ckpt-2.*"))
    before = [os.stat(path).st_mtime_ns for path in files]
    estimator.train(batches(), steps=2)
    assert [os.stat(path).st_mtime_ns for path in files] == before
    assert (tmp_path / "model.ckpt-2.meta").exists()


def test_old_checkpoints_are_removed_across_runs(tmp_path):
    estimator = npu_estimator(tmp_path, keep_checkpoint_max=1)
    estimator.train(batches(), steps=2).train(batches(), steps=2)
    assert [path.stem for path in tmp_path.glob("*.index")] == ["model.ckpt-4"]


KILLED_WHILE_SAVING = """
    import glob, os, signal, sys, threading
    sys.path.insert(0, sys.argv[1])
    import npu_bridge.estimator
    from tests.support import batches, npu_estimator

    def kill_during_save():
        while not glob.glob("model/model.ckpt-24*"):
            pass
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=kill_during_save, daemon=True).start()
    options = dict(iterations_per_loop=6, save_checkpoints_steps=12, keep_checkpoint_max=1)
    npu_estimator("model", **options).train(batches(), max_steps=10**6)
"""


def test_a_run_killed_while_it_saves_resumes_to_the_same_weights(tmp_path, run_python, request):
    killed = run_python(KILLED_WHILE_SAVING, request.config.rootpath, check=False)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    resumed = npu_estimator(tmp_path / "model", iterations_per_loop=6)
    unbroken = npu_estimator(tmp_path / "unbroken")
    assert resumed.get_variable_value("global_step") >= 12
    assert_same_weights(
        weights(resumed.train(batches(), max_steps=240)),
        weights(unbroken.train(batches(), max_steps=240)),
    )
