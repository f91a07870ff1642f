import os
import signal
import subprocess
import sys
import textwrap

import pytest

from npu_bridge import cli, runtime
from npu_bridge.compat.libraries import python_names
from npu_bridge.ops import native

LAUNCH = [sys.executable, "-m", "npu_bridge", "run"]


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip())
        return path

    return write


@pytest.fixture
def run(tmp_path):
    def run(*command, **variables):
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "it's a cache")} | variables
        environment.pop("TF_USE_LEGACY_KERAS")
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.parametrize("arguments", [["src/show.py"], ["-u", "-m", "src.show"], ["src/show"]])
def test_a_script_sees_and_fails_as_under_python(write, run, arguments):
    for name in ("src/show.py", "src/show"):
        write(name, "import sys; print(sys.argv, sys.path, __name__); 1 / 0")
    arguments = [*arguments, "--help", "a b", "-m"]
    expected = run(sys.executable, *arguments)
    assert "ZeroDivisionError" in expected[2]
    assert run(*LAUNCH, *arguments) == expected


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["-c", "raise SystemExit(7)"], 7),
        (["-c", "import os; os.kill(os.getpid(), 15)"], -signal.SIGTERM),
        (["bash", "-c", "set -o pipefail; yes | true"], 128 + signal.SIGPIPE),
        (["absent.py"], 2),
        (["./absent"], 127),
        ([], 2),
    ],
)
def test_exit_codes(run, arguments, code):
    assert run(*LAUNCH, *arguments)[0] == code


def test_every_python_below_a_shell_script_is_prepared(write, run):
    write(
        "show.py",
        """
        #!/usr/bin/env python3
        import collections, multiprocessing, os, subprocess, sys

        def show():
            assert collections.Sequence and "tensorflow" not in sys.modules
            print(os.environ["ASCEND_DEVICE_ID"], flush=True)

        if __name__ == "__main__":
            show()
            if sys.argv[1:]:
                subprocess.run([sys.executable, __file__], check=True)
                child = multiprocessing.get_context("spawn").Process(target=show)
                child.start()
                child.join()
        """,
    ).chmod(0o755)
    write("site/sitecustomize.py", "import os; os.environ['THEIRS'] = 'ran'")
    write(
        "train.sh",
        """
        set -e
        echo $RANK_SIZE
        export DEVICE_ID=3 PYTHONPATH=$PWD/site
        python3.7 -u -W ignore show.py children
        python3 -m show
        ./show.py
        python -c 'import os; print(os.environ["THEIRS"])'
        """,
    )
    assert run(*LAUNCH, "train.sh") == (0, "1\n" + "3\n" * 5 + "ran\n", "")


def test_a_cache_that_cannot_be_written_is_no_obstacle(write, run, tmp_path):
    variables = {"XDG_CACHE_HOME": str(write("file", "")), "TMPDIR": str(tmp_path)}
    assert run(*LAUNCH, "python3.7", "-c", "print(1)", **variables) == (0, "1\n", "")


def test_old_numpy_names(write, run):
    write(
        "old.py",
        """
        import numpy as np
        from numpy.core.umath_tests import matrix_multiply

        assert (np.float, np.int, np.object, np.Inf) == (float, int, object, float("inf"))
        x = np.arange(4, dtype=np.float32)
        copy = np.fromstring(x.tostring(), np.float32)
        copy += 1
        print({"sum": copy.sum()}, np.fromstring("1 2", sep=" "), np.cast["int8"](x).dtype)
        print(np.in1d([[1, 2]], [2]), np.asfarray([1]), np.asscalar(x[1:2]), np.product([2, 3]))
        """,
    )
    expected = "{'sum': 10.0} [1. 2.] int8\n[False  True] [1.] 1.0 6\n"
    assert run(*LAUNCH, "old.py") == (0, expected, "")


@pytest.mark.parametrize("first", ["from keras.layers import Dense", "import npu_bridge.engine"])
def test_tensorflow_1_and_the_engine_arrive_with_the_first_import(write, run, first):
    write(
        "train.py",
        f"""
        import importlib.util, os, sys
        assert importlib.util.find_spec("tensorflow").origin and "tensorflow" not in sys.modules
        # Where oneDNN is on, TensorFlow says so at any log level.
        os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0", DEVICE_ID="2")
        {first}
        from tensorflow import ConfigProto, Session, app
        app.flags.DEFINE_integer("steps", 0, "")

        def main(argv):
            config = ConfigProto()
            config.graph_options.rewrite_options.custom_optimizers.add().name = "NpuOptimizer"
            session = Session(config=config)
            engine = sys.modules["npu_bridge.engine"]
            print(app.flags.FLAGS.steps, engine.device_session(session).device.id)

        app.run()
        """,
    )
    assert run(*LAUNCH, "train.py", "--steps=5") == (0, "5 2\n", "")


def test_imp_loads_a_file_of_any_name(write):
    try:
        assert (
            python_names.imp_module().load_source("settings", str(write("a.cfg", "x = 4"))).x == 4
        )
    finally:
        sys.modules.pop("settings", None)


def test_info(capsys, monkeypatch):
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "2")
    monkeypatch.setenv("DEVICE_ID", "3")
    assert cli.main(["info"]) == 0
    facts = {line[:22].strip(): line[22:] for line in capsys.readouterr().out.splitlines()}
    assert facts["tensorflow"].startswith("2.22.")
    assert facts["Devices"].startswith(f"{runtime.device_count()} emulated")
    assert facts["Selected device"] == "3"
    assert facts["AdamW"].startswith(native.variant() or "standard")

    monkeypatch.setenv("DEVICE_ID", "x")
    assert cli.main(["info"]) == 1
    assert "DEVICE_ID must be" in capsys.readouterr().err


DEVICES = 'python3 -c \'import os; print(*map(os.getenv, ["ASCEND_DEVICE_ID", "DEVICE_ID"]))\''


@pytest.mark.parametrize(
    ("exports", "expected"),
    [
        ("", "0 0"),
        ("export DEVICE_ID=3;", "3 3"),
        ("export ASCEND_DEVICE_ID=0 DEVICE_ID=3;", "0 3"),
        ("ASCEND_DEVICE_ID=3 DEVICE_ID=0", "3 0"),
    ],
)
@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_what_a_shell_script_exports_wins(write, run, shell, exports, expected):
    write("go.sh", f"set -u; echo $0 $1 $ASCEND_DEVICE_ID $RANK_ID\n{exports} {DEVICES}")
    for words in ([shell, "go.sh", "a"], ["bash", "-c", f"{shell} go.sh a"]):
        assert run(*LAUNCH, *words)[:2] == (0, f"go.sh a 0 0\n{expected}\n")


def test_what_a_python_script_exports_wins(run):
    source = (
        f"import os; os.environ.update(ASCEND_DEVICE_ID='0', DEVICE_ID='3'); os.system({DEVICES!r})"
    )
    assert run(*LAUNCH, "-c", source)[1] == "0 3\n"


def test_multiprocessing_forks_as_it_did(run):
    source = "import multiprocessing as m; print(m.get_start_method())"
    assert run(*LAUNCH, "-c", source)[1] == "fork\n"


def test_a_script_does_not_run_if_the_launcher_fails_to_start_in_it(write, run):
    write("train.py", "print('ran')")
    write("train.sh", "NPU_BRIDGE_STARTUP=no_such_module:start python train.py")
    status, out, errors = run(*LAUNCH, "train.sh")
    assert (status, out) == (1, "")
    assert "no_such_module" in errors
