import json
import runpy
import sys
from pathlib import Path

import pytest
import tensorflow.compat.v1 as tf

from npu_bridge import cli
from npu_bridge.check.command import supervisor
from npu_bridge.check.watch import check_in_process
from npu_bridge.compare.accuracy import mixlist

EXAMPLE = Path(__file__).parents[2] / "examples" / "overflow.py"


def test_the_example_overflows_and_trains_with_the_suggested_file(command, monkeypatch, capsys):
    def accuracy(*arguments):
        monkeypatch.setattr(sys, "argv", ["overflow.py", *arguments])
        with tf.Graph().as_default():
            runpy.run_path(str(EXAMPLE), run_name="__main__")
        return float(capsys.readouterr().out.split()[-1])

    done = command("--json", EXAMPLE, "--precision_mode", "force_fp16")
    report = json.loads(done.stdout)
    finding, rest = report["findings"]
    assert rest["kind"] == "not-reached"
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


def test_a_shell_script_runs_to_its_end(command, write_script, tmp_path):
    write_script("""
        import subprocess
        subprocess.Popen(["sleep", "500"])  # It holds the pipe.
        train(sgd.minimize(loss_of(tf.constant(DATA))))
    """)
    (tmp_path / "go.sh").write_text(
        "python3 script.py | tee log\npython3 -c 'open(\"model\")'\necho end-$((6 * 7))\nfalse\n"
    )
    done = command("--steps", 2, "--json", "go.sh")
    report = json.loads(done.stdout)
    assert (done.returncode, report["training_steps"]) == (0, 2)
    assert [(f["kind"], f["grade"]) for f in report["findings"]] == [("script-failed", "note")]
    assert "end-42" in done.stderr


@pytest.mark.parametrize(
    ("fetch", "job"),
    [("tf.identity(loss)", "-n 2 script.py"), ("tf.summary.scalar('loss', loss)", "go.sh")],
    ids=["launcher", "shell"],
)
def test_the_ranks_of_a_job_count_once_and_must_run_one_graph(
    command, write_script, tmp_path, fetch, job
):
    script = write_script(f"""
        from npu_bridge.npu_init import NPUDistributedOptimizer, get_rank_id
        loss = loss_of(tf.constant(DATA + get_rank_id()))
        op = NPUDistributedOptimizer(sgd).minimize(loss)
        train([op, loss if get_rank_id() else {fetch}])
    """)
    (tmp_path / "go.sh").write_text(
        "for i in 0 1; do JOB_ID=$$ RANK_SIZE=2 RANK_ID=$i python3 script.py & done"
    )
    report = json.loads(command("--steps", 3, "--time-limit", 200, "--json", *job.split()).stdout)
    found = [(f["kind"], f["op"], f["line"]) for f in report["findings"]]
    last_line = len(script.read_text().splitlines())
    assert found == ([("ranks-differ", "loss", last_line)] if "summary" in fetch else [])
    assert report["training_steps"] == 3


@pytest.mark.long
def test_the_function_gives_the_commands_report_whatever_ran_before(
    command, guard, write_script, monkeypatch
):
    monkeypatch.setattr(supervisor, "_GUARDS", [guard])
    body = "import scale\ntrain(tf.layers.dense(tf.constant(DATA) * scale.SCALE, 4))"
    for name, scale, kinds in (("good", 1, []), ("bad", 1e6, ["overflow"])):
        Path(name).mkdir()
        Path(name, "scale.py").write_text(f"SCALE = {scale}")
        fed = body.replace("tf.constant(DATA)", "tf.placeholder_with_default(DATA, [8, 4])")
        script = write_script(fed).rename(f"{name}/train.py")
        report = check_in_process(script, steps=2)
        assert [finding.kind for finding in report.findings] == kinds
    printed = json.loads(command("--steps", 2, "--json", script).stdout)
    assert json.loads(report.to_json()) == printed | {"mixlist_path": None}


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
        (["python", "-I", "a.py"], "unchecked"),
        (["--keep", "/", "a.py"], "--keep must be a folder that is new or empty"),
        (["no-such-program"], "cannot run 'no-such-program'"),
    ],
)
def test_bad_arguments_are_refused(bare_command, arguments, complaint):
    done = bare_command(*arguments)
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
    paths = [mixlist.write(content, taken) for _ in range(2)]
    assert paths == [tmp_path / "list-2.json"] * 2
    assert (taken.read_text(), json.loads(paths[0].read_text())) == ("mine", content)


def test_the_guards_process_has_one_thread(run_python):
    """The kernel lets no other enter a user namespace."""
    run_python("import sys, npu_bridge.check.command.runner\nassert 'numpy' not in sys.modules")
