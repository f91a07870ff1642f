import subprocess
import sys

import pytest
import tensorflow as tf

from npu_bridge import cli
from npu_bridge.compat import sources, tf1
from npu_bridge.launch import dialect

TF = "import tensorflow as tf\n"
INIT = "from npu_bridge.npu_init import *\n"
OPTIONAL = "try:\n    import npu_device\nexcept ImportError:\n    pass\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


@pytest.mark.parametrize(
    ("script", "others", "expected"),
    [
        (TF, {"unused.py": "import npu_device"}, 1),
        (TF + "# import npu_device\n'import npu_device'", {}, 1),
        (TF + "tf.random.set_seed(1)", {}, 1),
        (TF + "import npu_device as npu", {}, 2),
        ("\ufeffimport os\r\nfrom npu_device.compat.v1.npu_init import *\r\n", {}, 2),
        (TF + "def main():\n    import npu_device", {}, 2),
        (TF + OPTIONAL, {}, 2),
        (TF + OPTIONAL + "tf.Session()", {}, 1),
        (OPTIONAL + INIT, {}, 1),
        (INIT + "if 0:\n    import a", {"a.py": "import npu_device"}, 1),
        ("if 0:\n    import a, npu_bridge.npu_init\nimport a", {"a.py": "import npu_device"}, 2),
        ("from a import b", {"a/b.py": "from ..c import d", "c.py": "import npu_device"}, 2),
        ("import a.b", {"a/__init__.py": "from . import c", "a/c.py": "import npu_device"}, 2),
        ("import sys\nsys.path.append('lib')\nimport a", {"lib/a.py": "import npu_device"}, 2),
        ("import a, b", {"a.py": "import main\nprint 1", "b.py": "import b, npu_device"}, 2),
        ("import a", {"a.py": "import npu_device\n" + "#" * sources.MAX_BYTES}, 1),
        ("x = " + "(" * 9999, {}, 1),
    ],
    ids=lambda value: str(value)[:40],
)
def test_the_dialect_to_run(tmp_path, script, others, expected):
    write(tmp_path, {"main.py": script, **others})
    assert dialect.to_run(dialect.signs_in_script(tmp_path / "main.py")) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (TF + INIT + "tf.random.set_seed(1)\ntf.compat.v1.train.AdamOptimizer()", 2),
        ("from tensorflow import GradientTape", 2),
        (TF + "tf.enable_eager_execution()\ntf.GradientTape()", 1),
        ("import tensorflow.compat.v1 as tf\ntf.function(f)", 1),
        (TF + "tf.keras.Model().fit()", 1),
    ],
)
def test_the_dialect_of_a_script_that_is_not_ported(source, expected):
    assert dialect.written_for(dialect.signs_in_source(source)) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["main.py"], "2"),
        (["-um", "pkg.main"], "2"),
        (["-mpkg"], "2"),
        (["-c", "import show, npu_device"], "2"),
        (["-c", "import show", "npu_device"], "1"),
        (["bash", "-c", "python3.7 show.py; cd pkg; python3 ../main.py"], "1 2"),
        (["--tensorflow", "1", "-n", "1", "main.py"], "[rank 0] 1"),
        (["--tensorflow=2", "bash", "-c", "python3 show.py"], "2"),
    ],
)
def test_each_python_of_a_job_gets_its_dialect(tmp_path, monkeypatch, command, expected):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    show = """if True:
        import os, sys
        from npu_bridge.launch import activation, dialect
        sys.argv.clear(), os.chdir("/")
        print(dialect.requested() or activation._guess("tensorflow"), flush=True), os._exit(0)"""
    files = {"show.py": show, "pkg/__init__.py": "import show"}
    mains = ("main.py", "pkg/main.py", "pkg/__main__.py")
    write(tmp_path, files | dict.fromkeys(mains, "import show, npu_device"))
    line = [sys.executable, "-m", "npu_bridge", "run", *command]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert done.stdout.split() == expected.split(), done.stderr


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_bad_variable_is_refused(monkeypatch, capsys, command):
    monkeypatch.setenv(dialect.VARIABLE, "2.6")
    with pytest.raises(SystemExit):
        cli.main([command, "absent.py"])
    assert "NPU_BRIDGE_TENSORFLOW must be 1 or 2. Received: '2.6'" in capsys.readouterr().err


def test_a_name_of_tensorflow_2_says_so():
    with pytest.raises(AttributeError, match=r"set_seed is only in TensorFlow 2.*--tensorflow 2"):
        tf.random.set_seed(1)
    with pytest.raises(AttributeError, match="does not provide"):
        tf.random.nothing()


@pytest.mark.parametrize(("variable", "count"), [("", 1), ("1", 0)])
def test_tensorflow_1_warns_a_script_for_2(monkeypatch, warnings_logged, variable, count):
    signs = dialect.signs_in_source(TF + INIT + "tf.function(lambda x: tf.nn.dropout(x, 0.1))")
    monkeypatch.setattr(sources, "of_running_script", lambda: signs)
    monkeypatch.setenv(dialect.VARIABLE, variable)
    tf1._warn_of_version_2()
    assert ["--tensorflow 2" in line for line in warnings_logged] == [True] * count


def test_a_script_that_can_do_without_npu_device_keeps_tensorflow_1(tmp_path):
    script = "try:\n    import npu_device\nexcept ImportError as error:\n    print(error)\n"
    write(tmp_path, {"main.py": script + INIT + "print(tf.__version__)"})
    line = [sys.executable, "-m", "npu_bridge", "run", "main.py"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert "--tensorflow 2" in done.stdout, done.stderr
    assert done.stdout.endswith("1.15.0\n")
