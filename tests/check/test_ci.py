import json
import runpy
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import tensorflow as tf

from npu_bridge import cli
from npu_bridge.check.command import supervisor
from npu_bridge.check.command.project_settings import Ignore, ProjectSettings
from npu_bridge.check.report import ci_formats, cut_failures, kinds
from npu_bridge.check.report.findings import Finding, Report
from npu_bridge.graph.source_lines import SourceLine

ODD = "<a> & \x1b[0m [x](y)"


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    Path("pyproject.toml").touch()


@pytest.fixture
def exit_code(monkeypatch, tmp_path):
    """Of the command, on a job that has a warning in each of two ops, a note, and `more`."""

    def run(*arguments, more=()):
        place = SourceLine(str(tmp_path / "my job.py"), 7)
        findings = [Finding("host-op", "warning", ODD, "Do.", place, op) for op in ("a/x", "b/x")]
        report = Report([*findings, Finding("not-reached", "note", "Left.", "Do."), *more])
        monkeypatch.setattr(
            supervisor, "check", lambda _, settings, **__: settings.applied_to(report)
        )
        return cli.main(["check", *arguments, "job.py"])

    return run


def configure(text):
    Path("pyproject.toml").write_text(f"[tool.npu-bridge.check]\n{text}\n")


def test_the_level_and_the_ignored_findings_decide_the_exit_code(exit_code):
    assert [exit_code(), exit_code("--fail-on", "warning")] == [0, 1]
    configure('fail-on = "warning"\nignore = [{kind = "host-op", op = "a/*"}]')
    assert [exit_code(), exit_code("--fail-on", "error")] == [1, 0]
    configure('fail-on = "warning"\nignore = ["host-op"]')
    assert [exit_code(), exit_code("--fail-on", "note")] == [0, 1]


def test_a_crash_has_an_exit_code_of_its_own(exit_code, monkeypatch):
    assert exit_code(more=[Finding("check-crashed", "error", "Oh.", "Report.")]) == 3
    monkeypatch.setattr(Report, "to_text", lambda _: 1 / 0)
    assert exit_code() == 3


def test_junit_and_sarif_hold_the_findings_as_text(exit_code):
    configure('ignore = [{kind = "host-op", op = "b/x"}]')
    exit_code("--fail-on", "warning", "--junit", "out/j.xml", "--sarif", "out/s.json")
    suite = ElementTree.parse("out/j.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("4101")
    assert suite.find("testcase/failure").get("message") == ODD.replace("\x1b", "\ufffd")

    results = json.loads(Path("out/s.json").read_text())["runs"][0]["results"]
    assert [result["level"] for result in results] == ["warning", "note"]  # Less the ignored.
    assert "\\[x](y)" in results[0]["message"]["text"]
    assert results[0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20job.py"},
        "region": {"startLine": 7},
    }


def test_sarif_has_what_github_requires_of_every_kind():
    report = Report([Finding(kind, "note", "Oh.", "Do.") for kind in kinds.KINDS])
    log = json.loads(ci_formats.sarif(report, ["true"]))
    assert log["$schema"].endswith("sarif-2.1.0.json")
    rules = log["runs"][0]["tool"]["driver"]["rules"]
    assert [rule["id"] for rule in rules] == list(kinds.KINDS)
    for key in ("shortDescription", "fullDescription", "help"):
        assert all(0 < len(rule[key]["text"]) <= 1024 for rule in rules)


@pytest.mark.parametrize(
    ("words", "entry"),
    [
        (["train.py", "--config", "a.yaml"], "jobs/train.py"),
        (["-m", "train", "a.yaml"], "jobs/train.py"),
        ([sys.executable, "-m", "package"], "jobs/package/__main__.py"),
        (["/bin/sh", "-c", "python train.py | tee log"], "jobs/train.py"),
        (["-m", "installed"], "jobs/pyproject.toml"),
    ],
)
def test_sarif_puts_every_result_in_the_repository(words, entry, monkeypatch, tmp_path):
    Path("jobs/package").mkdir(parents=True)
    Path(".git").touch()  # As in a work tree or a submodule.
    monkeypatch.chdir("jobs")
    for name in ("train.py", "a.yaml", "package/__main__.py", "pyproject.toml"):
        Path(name).touch()
    places = [None, SourceLine("/elsewhere/net.py", 3), SourceLine(str(tmp_path / "lib/net.py"), 5)]
    report = Report([Finding("host-op", "error", "Oh.", "Do.", place) for place in places])
    results = json.loads(ci_formats.sarif(report, words))["runs"][0]["results"]
    locations = [result["locations"][0]["physicalLocation"] for result in results]
    found = [(each["artifactLocation"]["uri"], each["region"]["startLine"]) for each in locations]
    assert found == [(entry, 1), (entry, 1), ("lib/net.py", 5)]
    assert results[1]["message"]["text"].startswith("/elsewhere/net.py:3: ")


def test_the_settings_are_read_from_above_and_as_people_save_them(monkeypatch):
    text = (
        '[tool.npu_bridge.check]\r\nFail_On = " Warning"\r\nignore = ["Host_Op "]\r\nsteps = 3\r\n'
    )
    Path("pyproject.toml").write_bytes(text.encode("utf-8-sig"))
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    assert ProjectSettings.of_project() == ProjectSettings(
        3, fail_on="warning", ignore=(Ignore("host-op"),)
    )


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("failon = 'note'", "Did you mean 'fail-on'"),
        ("ignore = ['hostop']", "Did you mean 'host-op'"),
        ("ignore = 'host-op'", "ignore must be a list"),
        ("ignore = [{op = 'x'}]", "kind must be"),
        ("ignore = ['check-crashed']", "kind must be"),
        ("time-limit = nan", "above 0. Received: nan"),
        ("steps = true", "steps must be an integer"),
        ("steps = ", "line 2"),
        ("a = " + "[" * 5000, "recursion|nest"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_settings_are_refused(text, complaint):
    configure(text)
    with pytest.raises(ValueError, match=f"pyproject.toml: .*({complaint})"):
        ProjectSettings.of_project()


def test_the_time_limit_ends_a_job(command):
    done = command("--time-limit", 0.5, "--json", "sleep", "500")
    kinds = [finding["kind"] for finding in json.loads(done.stdout)["findings"]]
    assert (done.returncode, kinds) == (1, ["time-limit"])


@pytest.mark.parametrize(
    ("code", "may_follow"),
    [
        ("assert 0.5 > 0.9", True),
        ("if 0.5 < 0.9:\n    raise RuntimeError('poor')", True),
        ("open('model.ckpt-900')", True),
        ("open('labels.txt')", False),
        ("if 'a' == 'a':\n    raise RuntimeError('broken')", False),
        ("{}['accuracy']", False),
        ("def fn(features): assert False\ntf.estimator.Estimator(fn).train(batches)", False),
    ],
)
def test_which_failures_may_follow_from_a_shortened_loop(write_script, code, may_follow):
    with (
        pytest.raises((AssertionError, OSError, RuntimeError, KeyError)) as caught,
        tf.Graph().as_default(),
    ):
        runpy.run_path(str(write_script(code)))
    assert cut_failures.may_need_more_steps(caught.value) == may_follow


def test_such_a_failure_after_a_shortened_loop_is_a_warning(command, write_script):
    start = "job = NPUEstimator(model_fn, 'm', NPURunConfig())\njob.train(batches, steps=900)\n"
    write_script(start + "assert job.evaluate(batches)['global_step'] == 900")
    report = json.loads(command("--json", "script.py").stdout)
    assert [(f["kind"], f["grade"]) for f in report["findings"]] == [("script-failed", "warning")]
