import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from npu_bridge import cli
from npu_bridge.convert import project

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
        (SESSION.encode() + b"#" * project.MOST_BYTES, 1, "bytes"),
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
    ("destination", "result"),
    [("a/b.py", "a/b.py"), ("new/", "new/job.py"), ("empty", "empty/job.py")],
)
def test_one_file_goes_where_it_is_told(convert, destination, result):
    files, _ = convert({"job.py": SESSION})
    Path("empty").mkdir()
    assert cli.main(["convert", "source/job.py", "-o", destination]) == 0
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
