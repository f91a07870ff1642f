import csv
import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from npu_bridge.base import output, profile_files
from npu_bridge.cli.profile.command import main

HOSTILE = '=1+1,"><script>alert(1)</script>\x1b[2J'


@pytest.fixture
def folder(tmp_path):
    folder = output.make_session_folder(tmp_path, "profile", 0)
    steps = [
        profile_files.StepTime(0, 9000, 9000, 0, 0, 0, 0, 0),
        profile_files.StepTime(1, 4000, 1000, 500, 2000, 250, 0, 250),
        profile_files.StepTime(2, 4000, 1000, 1500, 1000, 250, 0, 250),
    ]
    ops = [
        profile_files.OpTime("dense/MatMul", "MatMul", "forward", 3, 1000),
        profile_files.OpTime(HOSTILE, HOSTILE, HOSTILE, 3, 3000),
    ]
    profile_files.write_summary(folder, profile_files.Profile(0, 500, 2e6, 3, steps, ops))
    step = profile_files.Slice("Step 1", "step", "step", 1, 0, 100, 4000)
    profile_files.write_trace(
        folder, 0, [step, profile_files.Slice(*[HOSTILE] * 3, 1, 1, 1100, 2000)]
    )
    return folder


def test_the_summary(folder, capsys):
    assert main([str(folder.parent)]) == 0
    text = capsys.readouterr().out
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert "NPU 0: 500 steps in 2.000 s. The first 3 were traced." in lines
    assert {"data wait 1.000 25.0%", "backward 1.500 37.5%"} < set(lines)
    assert "Top ops in 3 steps, with the first, which warms up" in lines
    assert "1.000 5.9% 3 forward MatMul dense/MatMul" in lines
    assert "The traced steps trained." in lines
    assert "CPU" in text and "\x1b" not in text


def test_the_tables_of_a_mode_cover_the_same_steps(tmp_path, capsys):
    steps = [
        profile_files.StepTime(0, 9000, 9000, 0, 0, 0, 0, 0, "training"),
        profile_files.StepTime(1, 7000, 0, 7000, 0, 0, 0, 0, "evaluation"),
        profile_files.StepTime(2, 4000, 1000, 0, 2000, 0, 0, 1000, "training"),
    ]
    ops = [
        profile_files.OpTime("next", "IteratorGetNext", "data_wait", 2, 10000, "training", 1, 9000),
        profile_files.OpTime("dense", "MatMul", "forward", 1, 7000, "evaluation", 1, 7000),
    ]
    modes = {"training": 2, "evaluation": 1}
    profile_files.write_summary(
        tmp_path, profile_files.Profile(0, 3, 2e4, 3, steps, ops, modes, modes)
    )
    assert main([str(tmp_path), "--html"]) == 0
    lines = {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    activity = "The session trained for 2 steps, and evaluated or predicted for 1 step."
    assert activity in lines and activity in (tmp_path / "profile.html").read_text()
    assert {"data wait 1.000 25.0%", "1.000 25.0% 1 data wait IteratorGetNext next"} < lines
    assert {"forward 7.000 100.0%", "7.000 100.0% 1 forward MatMul dense"} < lines


def test_names_stay_text_on_the_page(folder):
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attrs: tags.append((tag, dict(attrs)))
    parser.handle_data = texts.append
    assert main([str(folder), "--html"]) == 0
    parser.feed((folder / "profile.html").read_text())
    assert HOSTILE in texts
    assert not any(tag == "script" or {"src", "href"} & set(attrs) for tag, attrs in tags)
    (bar,) = (attrs for _, attrs in tags if attrs.get("title", "").startswith(HOSTILE))
    assert bar["style"] == "left:25.000%;width:50.000%"


def test_names_stay_text_in_a_spreadsheet(folder):
    with (folder / "ops.csv").open(newline="") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["dense/MatMul", f"'{HOSTILE}"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_was_saved_again_reads_the_same(folder, encoding):
    file = folder / "profile.json"
    before = profile_files.read_summary(file)
    file.write_text(json.dumps(json.loads(file.read_text()), indent=2), encoding, newline="\r\n")
    assert profile_files.read_summary(file) == before


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("profile.json", '"format_version": 1', '"format_version": 2', "format_version must be 1"),
        ("profile.json", '"calls": 3', '"calls": "<b>"', "profile.ops[0].calls must be"),
        ("profile.json", "2000000.0", "NaN", "profile.total_us must be a number"),
        ("profile.json", "null}", "", "cannot be read"),
        ("trace.json", '"dur"', '"length"', "traceEvents is not as a session writes it"),
    ],
)
def test_a_damaged_file_is_named_and_the_rest_shown(folder, capsys, name, old, new, message):
    other = output.make_session_folder(folder.parent, "profile", 0)
    profile_files.write_summary(other, profile_files.Profile(0, 1, 5.0))
    (folder / name).write_text((folder / name).read_text().replace(old, new))
    assert main([str(folder.parent), "--html"]) == 1
    out, error = capsys.readouterr()
    assert message in error and name in error
    assert "1 step in" in out


def test_paths_that_lead_nowhere(folder, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    for arguments, message in [
        ([tmp_path / "none"], "There is no folder"),
        ([tmp_path / "empty"], "holds no profile.json"),
        ([folder, "--html", tmp_path / "none/page.html"], "cannot be written"),
    ]:
        assert main(list(map(str, arguments))) == 1
        assert message in capsys.readouterr().err


def test_the_command_does_not_load_tensorflow():
    check = "import sys, npu_bridge.cli.profile.command; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
