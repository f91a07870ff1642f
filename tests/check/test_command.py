import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow.compat.v1 as tf

from npu_bridge import cli
from npu_bridge.check import supervisor

EXAMPLE = Path(__file__).parents[2] / "examples" / "overflow.py"


@pytest.fixture
def command(tmp_path, tmp_path_factory, monkeypatch, quick_interpreters):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))

    def run(*arguments):
        words = [sys.executable, "-m", "npu_bridge", "check", *map(str, arguments)]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run


def test_the_example_overflows_and_trains_with_the_suggested_file(command, monkeypatch, capsys):
    def accuracy(*arguments):
        monkeypatch.setattr(sys, "argv", ["overflow.py", *arguments])
        with tf.Graph().as_default():
            runpy.run_path(str(EXAMPLE), run_name="__main__")
        return float(capsys.readouterr().out.split()[-1])

    done = command("--json", EXAMPLE, "--precision_mode", "force_fp16")
    report = json.loads(done.stdout)
    (finding,) = report["findings"]
    assert (done.returncode, report["format_version"], report["ok"]) == (1, 1, False)
    assert (finding["kind"], finding["op"], finding["file"]) == ("overflow", "Square", str(EXAMPLE))
    assert "tf.square" in EXAMPLE.read_text().splitlines()[finding["line"] - 1]
    assert json.loads(Path(report["mixlist_path"]).read_text()) == report["mixlist"]

    assert accuracy() > 0.95
    assert accuracy("--precision_mode", "force_fp16") < 0.7
    for mode in ("force_fp16", "allow_mix_precision"):
        assert accuracy("--precision_mode", mode, "--modify_mixlist", report["mixlist_path"]) > 0.95


def test_a_shell_job_is_stopped_and_changes_no_file(command, write_script, tmp_path, contents):
    write_script("""
        print("not JSON")
        config = NPURunConfig(iterations_per_loop=10**9, save_checkpoints_steps=10**9)
        while True:
            try:
                NPUEstimator(model_fn, "out", config).train(batches)
            except BaseException:
                pass
    """)
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "graph.pbtxt").write_text("mine")
    (tmp_path / "train.sh").write_text("rm -rf out\npython3.7 script.py &\n")
    before = contents(tmp_path)
    done = command("--steps", 4, "--json", "bash", "train.sh")
    report = json.loads(done.stdout)
    assert (done.returncode, report["findings"], report["training_steps"]) == (0, [], 4)
    assert "not JSON" in done.stderr
    assert contents(tmp_path) == before


def test_a_module_that_fails_gets_its_arguments_and_its_line(command, tmp_path):
    (tmp_path / "job.py").write_text("import sys\nraise KeyError(sys.argv[1:])\n")
    done = command("-m", "job", "--steps", "--json")
    assert done.returncode == 1
    assert "job.py:2: error [script-failed]" in done.stdout
    assert "KeyError: ['--steps', '--json']" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "name a script"),
        (["--steps", "0", "a.py"], "an integer >= 1. Received: '0'"),
        (["python", "-I", "a.py"], "unprotected"),
        (["no-such-program"], "cannot run 'no-such-program'"),
    ],
)
def test_bad_arguments_are_refused(command, arguments, complaint):
    done = command(*arguments)
    assert done.returncode == 2
    assert complaint in done.stderr


def test_the_help_names_the_command(capsys):
    with pytest.raises(SystemExit):
        cli.main(["--help"])
    assert "check" in capsys.readouterr().out


def test_a_suggested_file_overwrites_nothing(tmp_path):
    taken = tmp_path / "list.json"
    taken.write_text("mine")
    content = {"black-list": {"to-add": ["Square"]}}
    paths = [supervisor.write_mixlist(content, taken) for _ in range(2)]
    assert paths == [tmp_path / "list-2.json"] * 2
    assert (taken.read_text(), json.loads(paths[0].read_text())) == ("mine", content)
