"""A check leaves the user's files as they were, and the script sees its own changes."""

import json
import os
import runpy
import signal
import subprocess
import sys
import time
import uuid

import psutil
import pytest
import tensorflow.compat.v1 as tf

from tests.check import machines


@pytest.fixture(params=machines.GUARDS)
def machine(request):
    return request.param


@pytest.fixture
def project(tmp_path):
    """And a folder outside it. The names have what mount options cannot hold."""
    for folder in (tmp_path / "my, project: 1", tmp_path / "outside", tmp_path / "unnamed"):
        (folder / "out").mkdir(parents=True)
        (folder / ".git").mkdir()  # The working copy only links to it.
        for name in ("out/model", "source", "copy", "log", "native", "data.bz2", "mode", "moved"):
            (folder / name).write_text("mine\n")
    return tmp_path / "my, project: 1"


VANDAL = """
cd "$1" || exit
rm -rf out && mkdir out
sed -i s/mine/changed/ source
cp source copy
echo changed > log
chmod 600 mode; chown 1:1 mode; touch mode
mv moved away
chown -hR 1:1 "$2/" ./; touch -h "$2/" .git/; chmod -R 700 "$2"
ln -s "$2/source" pointer && echo changed > pointer; chmod 600 pointer
own=$(mktemp -d /dev/shm/XXXXXXXX); ln -s "$2/source" $own/pointer; echo changed > $own/pointer
mv "$2/moved" $own; ln "$2/mode" $own; mv $own/pointer "$2/copy"
ln "$2/native" link && echo changed >> link
python3 -c 'import bz2, io; bz2.open("data.bz2", "w").close(); io.FileIO("native", "w")'
python3 -c 'import os; os.truncate("mode", 0)'
echo seen $(cat source copy log) $(ls out native) >&2
"""


def test_no_program_changes_a_file(command, project, tmp_path, contents):
    (project / "vandal.sh").write_text(VANDAL)
    # No guard can know of a path that stands only in the script.
    (project / "go.sh").write_text(
        f'for folder in . "$1" "{project}"; do bash vandal.sh "$folder" "{tmp_path}/unnamed"; done'
    )
    before = contents(tmp_path)
    done = command("bash", "go.sh", tmp_path / "outside", cwd=project)
    assert contents(tmp_path) == before
    assert done.stderr.count("seen changed changed changed native out:\n") >= 2, done.stderr


@pytest.mark.long
def test_tensorflows_writers_change_no_file(command, write_script, project, tmp_path, contents):
    job = """
import sys
config = NPURunConfig(model_dir=MODEL_DIR, save_checkpoints_steps=1, keep_checkpoint_max=2)
estimator = NPUEstimator(model_fn, config=config)
"""
    model_dir = tmp_path / "outside" / "out"
    with tf.Graph().as_default():
        script = write_script(job + "estimator.train(batches, max_steps=2)")
        runpy.run_path(str(script), {"MODEL_DIR": str(model_dir)})
    body = """
tf.Session().run(tf.write_file("native", "changed"))
assert open("native").read() == "changed"
estimator.train(batches, max_steps=6)
assert not tf.gfile.Glob(sys.argv[1] + "/model.ckpt-2*")
assert estimator.evaluate(batches, steps=1)["global_step"] == 6
NPURunConfig(precision_mode="wrong")
"""
    write_script(job.replace("MODEL_DIR", "sys.argv[1]") + body).rename(project / "train.py")
    before = contents(tmp_path)
    done = command("--json", "train.py", model_dir, cwd=project)
    report = json.loads(done.stdout)
    (finding,) = report["findings"]
    assert (finding["kind"], finding["file"]) == ("bad-option", str(project / "train.py"))
    assert report["training_steps"] == 4
    assert contents(tmp_path) == before


def test_a_killed_check_leaves_nothing(
    machine, guard, project, tmp_path, tmp_path_factory, contents
):
    before, private = contents(tmp_path), tmp_path_factory.mktemp("private")
    shared = f"/dev/shm/{uuid.uuid4()}"
    script = f"rm -rf out; echo new > log; touch {shared}; setsid sleep 500 & echo ready; sleep 500"
    check = subprocess.Popen(
        [sys.executable, "-m", "npu_bridge", "check", "bash", "-c", script],
        cwd=project,
        env=os.environ | {"TMPDIR": str(private)},
        stderr=subprocess.PIPE,
        preexec_fn=machine,
    )
    assert b"ready\n" in iter(check.stderr.readline, b"")
    assert [path.name for path in private.glob(f"*/{guard}")] == [guard]
    family = psutil.Process(check.pid).children(recursive=True)
    check.send_signal(signal.SIGKILL)
    check.communicate(timeout=100)  # The pipe is open until all of them have ended.
    assert len(family) >= 3
    time.sleep(0.1)
    assert (contents(tmp_path), list(private.iterdir())) == (before, [])
    assert not os.path.exists(shared)


def test_what_the_script_wrote_can_be_kept(command, project, tmp_path):
    script = "echo new >> log; mkdir -p a/b; echo new > a/b/file; rm source; chmod 600 mode"
    command("--keep", tmp_path / "kept", "bash", "-c", script, cwd=project)
    kept = {path.name: path.read_text() for path in tmp_path.glob("kept/**/*") if path.is_file()}
    assert kept == {"log": "mine\nnew\n", "file": "new\n", "mode": "mine\n"}


def test_with_no_guard_nothing_runs_unless_the_user_asks(bare_command, project):
    words = ["bash", "-c", "echo changed > log"]
    done = bare_command(*words, cwd=project, preexec_fn=machines.with_no_guard)
    assert (done.returncode, (project / "log").read_text()) == (2, "mine\n")
    assert "--unprotected" in done.stderr.splitlines()[-1]
    done = bare_command("--unprotected", *words, cwd=project, preexec_fn=machines.with_no_guard)
    assert "Guard: none." in done.stdout
    assert (project / "log").read_text() == "changed\n"
