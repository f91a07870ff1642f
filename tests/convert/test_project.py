import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from npu_bridge import cli
from npu_bridge.convert import destination, project

BEFORE = """\
# coding: {}
import tensorflow as tf   # café

def  f( a ):
\treturn tf.Session(
\t    '',  # here
\t    graph = a,  # the graph
\t)"""
AFTER = BEFORE.replace("import t", "from npu_bridge.npu_init import *\nimport t").replace(
    "\t)", "\t    config=npu_config_proto(),\n\t)"
)
SESSION = "import tensorflow as tf\ntf.Session()\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_only_the_ported_lines_differ(convert, encoding, newline):
    def saved(text):
        return text.format(encoding.removesuffix("-sig")).replace("\n", newline).encode(encoding)

    assert convert({"Job.PY": saved(BEFORE)})[0] == {"Job.PY": saved(AFTER)}


@pytest.mark.parametrize("seed", range(10))
def test_any_layout_of_a_call_keeps_its_comments_and_compiles(convert, seed):
    choose = random.Random(seed)
    gaps = ["", " ", "\n  ", "  # note\n    ", "\n\n  # note\n"]
    code = "import tensorflow as tf\n"
    for function in ("Session", "estimator.Estimator", "contrib.tpu.TPUEstimator") * 3:
        arguments = ["a", "b", "config=c"][: choose.randrange(1, 4)]
        parts = [f"{choose.choice(gaps)}{argument}{choose.choice(gaps)}" for argument in arguments]
        code += f"tf.{function}({','.join(parts)}{choose.choice(['', ',', f',{gaps[3]}'])})\n"
    ported = convert({"job.py": code})[0]["job.py"].decode()
    compile(ported, "job.py", "exec")
    assert ported.count("# note") == code.count("# note")
    assert ported.lower().count("config=npu") == 9


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (SESSION.encode() + b"print 'old'\n", 3, "print"),
        (SESSION.encode("utf-16"), 1, "UTF-16"),
        (SESSION.encode() + b"x = '\xe9'\n", 3, "utf-8"),
        (SESSION.encode() + b"x = " + b"1+" * 5000 + b"1", 1, "nested|recursion"),
        (SESSION.encode() + b"#" * project.MAX_BYTES, 1, "bytes"),
    ],
    ids=["python-2", "utf-16", "undeclared", "deep", "large"],
)
def test_a_file_that_does_not_parse_is_copied_and_listed(convert, content, line, cause):
    files, (item,) = convert({"old.py": content, "new.py": SESSION})
    assert files["old.py"] == content
    assert b"npu_config_proto" in files["new.py"]
    assert (item["file"], item["line"], item["kind"]) == ("old.py", line, "not-parsed")
    assert re.search(cause, item["message"])


def test_the_copy_has_the_data_the_modes_and_links_of_its_own(convert, tmp_path):
    Path("source/.git").mkdir(parents=True)
    Path("source/empty").mkdir()
    Path("outside").write_text("shared")
    Path("source/out").symlink_to("../outside")
    Path("source/in").symlink_to(tmp_path / "source/data.bin")
    Path("source/train").touch(0o755)
    given = {
        "data.bin": b"\0\xff",
        "train": f"#!/usr/bin/env python\n{SESSION}",
        "go.sh": "\nmpirun x",
    }
    files, items = convert(given)
    assert (files["data.bin"], Path("ported/out").read_text()) == (b"\0\xff", "shared")
    assert Path("ported/in").resolve() == tmp_path / "ported/data.bin"
    assert os.access("ported/train", os.X_OK) and b"npu_init" in files["train"]
    assert sorted(os.listdir("ported")) == sorted([*given, "empty", "in", "out"])
    assert [(item["file"], item["line"]) for item in items] == [("go.sh", 2)]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["source", "-o", "full"], "DST must be new or empty"),
        (["source/job.py", "-o", "full/mine"], "DST must be new or empty"),
        (["source/job.py", "-o", "source/job.py"], "outside SRC"),
        (["source", "-o", "source/ported"], "outside SRC"),
        (["missing", "-o", "new"], "SRC must be a file or a folder. Received: 'missing'"),
        (["source"], "-o DST"),
    ],
)
def test_nothing_is_overwritten(convert, capsys, arguments, complaint):
    convert({"job.py": SESSION})
    Path("full").mkdir()
    Path("full/mine").write_text("mine")
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    with pytest.raises(SystemExit, match="2"):
        cli.main(["convert", *arguments])
    assert complaint in capsys.readouterr().err
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


@pytest.mark.parametrize(
    ("place", "result"),
    [("a/b.py", "a/b.py"), ("new/", "new/job.py"), ("empty", "empty/job.py")],
)
def test_one_file_goes_where_it_is_told(convert, place, result):
    files, _ = convert({"job.py": SESSION})
    Path("empty").mkdir()
    assert cli.main(["convert", "source/job.py", "-o", place]) == 0
    assert Path(result).read_bytes() == files["job.py"]


@pytest.mark.skipif(not shutil.which("git"), reason="It applies the patch")
def test_the_patch_gives_the_copy_and_loads_no_tensorflow(convert):
    files, _ = convert({"a b/job.py": BEFORE.format("utf-8").replace("\n", "\r\n").encode()})
    code = (
        "import sys; from npu_bridge import cli; cli.main(); assert 'tensorflow' not in sys.modules"
    )
    command = [sys.executable, "-c", code, "convert", "source", "--diff"]
    patch = subprocess.run(command, capture_output=True, check=True).stdout
    subprocess.run(["git", "apply"], input=patch, cwd="source", check=True)
    assert Path("source/a b/job.py").read_bytes() == files["a b/job.py"]


def test_a_blank_line_that_the_parser_drops_is_kept(convert):
    end = "def f():\n    pass\n \n \n# if x:\n\n   # y\n"
    assert convert({"job.py": (SESSION + end).encode()})[0]["job.py"].endswith(end.encode())


def test_a_long_chain_of_assignments_is_followed(convert):
    chain = "".join(f"d{i + 1} = d{i}.a()\nd{i + 1} = d{i}.a()\nd0 = d0.b()\n" for i in range(40))
    assert convert({"job.py": f"{SESSION}d0 = tf.data.Dataset()\n{chain}d40.batch(2)"})[1]


@pytest.mark.parametrize(
    ("content", "kind", "cause"),
    [
        (f"# \u7f51\u7edc\n{SESSION}".encode("gbk"), "not-parsed", "(?i)utf-8"),
        (f"{SESSION}return\n", "not-parsed", "outside function"),
        (f"from __future__ import division; {SESSION}", "not-ported", "would not compile"),
        (f"{SESSION}tf.Session(x for x in y)\n", "not-ported", "would not compile"),
    ],
)
def test_a_file_that_would_not_compile_stays_as_it_is(convert, content, kind, cause):
    files, (item,) = convert({"odd.py": content, "new.py": SESSION})
    assert files["odd.py"] == Path("source/odd.py").read_bytes()
    assert b"npu_config_proto" in files["new.py"]
    assert (item["file"], item["kind"]) == ("odd.py", kind)
    assert re.search(cause, item["message"])


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_large_project_is_ported_by_several_processes_as_by_one(convert, monkeypatch):
    files = {"a.py": SESSION, "b.py": "import tensorflow as tf\ntf.distribute.MirroredStrategy()\n"}
    files |= {"c.py": "import a\na.tf.Session()\n", "plain.py": "x = 1\n", "odd.py": "def"}
    expected = convert(files)
    shutil.rmtree("ported")
    monkeypatch.setattr(project, "PARALLEL_BYTES", 0)
    assert convert(files) == expected
    assert b"npu_config_proto" in expected[0]["c.py"] and expected[1]


def test_a_file_that_cannot_be_read_is_listed(convert, monkeypatch):
    def guarded(path, *arguments, open=Path.open, **keywords):
        if path.name == "secret":
            raise PermissionError(13, "Permission denied")
        return open(path, *arguments, **keywords)

    Path("source").mkdir()
    Path("source/secret").touch()
    monkeypatch.setattr(Path, "open", guarded)
    _, (item,) = convert({"job.py": SESSION})
    assert (item["file"], os.listdir("ported")) == ("secret", ["job.py"])


@pytest.mark.parametrize("exists", [False, True])
def test_folders_keep_their_modes(convert, exists):
    Path("source/keys/old").mkdir(parents=True)
    Path("source/keys/old/key").touch()
    modes = {"keys/old": 0o555, "keys": 0o700, ".": 0o750}
    for name, mode in modes.items():
        Path("source", name).chmod(mode)
    if exists:
        Path("ported").mkdir(0o700)
        modes["."] = 0o700
    convert({"job.py": SESSION})
    assert {name: Path("ported", name).stat().st_mode & 0o777 for name in modes} == modes


def killed_at_move(number):
    code = f"""if True:
        import itertools, os, pathlib
        from npu_bridge import cli
        moves, move = itertools.count(), pathlib.Path.rename
        pathlib.Path.rename = lambda *a: os._exit(9) if next(moves) == {number} else move(*a)
        cli.main(["convert", "source", "-o", "again"])
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9


@pytest.mark.parametrize(("exists", "moves"), [(False, 0), (True, 0), (True, 1)])
def test_a_killed_run_does_not_block_the_next(convert, exists, moves):
    convert({"a/job.py": SESSION, "b/job.py": SESSION})
    if exists:
        Path("again").mkdir()
    killed_at_move(moves)
    assert cli.main(["convert", "source", "-o", "again"]) == 0
    assert sorted(os.listdir("again")) == ["a", "b"]
    assert sorted(os.listdir()) == ["again", "ported", "source"]


def test_an_edit_after_a_killed_run_is_kept(convert, capsys):
    convert({"a/job.py": SESSION, "b/job.py": SESSION})
    Path("again").mkdir()
    killed_at_move(1)
    (edited,) = Path("again").glob("[ab]/job.py")
    os.utime(edited, (0, edited.stat().st_mtime + 60))
    with pytest.raises(SystemExit, match="2"):
        cli.main(["convert", "source", "-o", "again"])
    assert edited.exists() and f"['{edited.parent.name}']" in capsys.readouterr().err


def test_a_live_run_is_not_cleared_away(convert, capsys):
    convert({"job.py": SESSION})
    with destination.atomic_folder(Path("again").absolute(), is_file=False) as draft:
        (draft / "first").touch()
        with pytest.raises(SystemExit, match="2"):
            cli.main(["convert", "source", "-o", "again"])
    assert "Another convert" in capsys.readouterr().err
    assert os.listdir("again") == ["first"]


LISTED = [
    "from tensorflow.contrib.cudnn_rnn.python.layers import cudnn_rnn\ncudnn_rnn.CudnnGRU(1, 8)",
    "from keras.layers.cudnn_recurrent import CuDNNLSTM\nCuDNNLSTM(1)",
    "from tensorflow.python.ops import nccl_ops\nnccl_ops.all_sum([])",
    "import tensorflow.python.ops.script_ops\ntensorflow.python.ops.script_ops.py_func(f)",
    "from tensorflow.python.distribute.mirrored_strategy import *\nMirroredStrategy()",
    "from tensorflow.python.training import server_lib\nserver_lib.Server(c)",
    "import importlib\ntf = importlib.import_module('tensorflow.compat.v1')",
    "name = 'tensorflow'\ntf = __import__(name)",
    "pass\nexec('import tensorflow as tf')",
    "pass\ndef run(tf): tf.Session()",
    "import tensorflow\ndef run(library): library.Session()",
    "import tensorflow as tf\ngetattr(tf, 'Session')()",
    "import functools, tensorflow as tf\nfunctools.partial(tf.Session, graph=g)",
]
NOT_LISTED = [
    "import importlib\nimportlib.import_module('models.' + name)",
    "import requests, tensorflow as tf\nrequests.Session()",
    "import tensorflow as tf\nisinstance(s, tf.Session), getattr(tf.nn, name)",
    "import tensorflow as tf\nisinstance(s, (tf.Session, tf.InteractiveSession))",
    "import tensorflow as tf\ntf.contrib.cudnn_rnn.CudnnCompatibleLSTMCell(1)",
]


def test_what_cannot_be_followed_or_ported_is_listed_by_any_path(convert):
    _, items = convert({f"f{i}.py": code for i, code in enumerate(LISTED + NOT_LISTED)})
    expected = [(f"f{i}.py", 2) for i in range(len(LISTED))]
    assert [(item["file"], item["line"]) for item in items] == sorted(expected)
