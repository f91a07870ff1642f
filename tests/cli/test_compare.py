import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge import cli
from tests.compare.conftest import dump

__all__ = ["dump"]
MIXED = "allow_mix_precision"


def sound(x, width=8):
    return tf.layers.dense(tf.layers.dense(x, width, tf.tanh), 4)


def faulty(x):
    power = tf.square(tf.layers.dense(x, 8) * 1000, "power")
    return sound(tf.sqrt(power) / 1000)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*words):
        capsys.readouterr()
        status = cli.main(["compare", *map(str, words)])
        printed = capsys.readouterr()
        return status, printed.out + printed.err * (status == 2)

    return command


def edit_indexes(folder, change):
    for path in folder.rglob("index.json"):
        index = json.loads(path.read_text())
        change(index)
        path.write_text(json.dumps(index))


def test_the_culprit_comes_first_with_its_line_and_its_figures(dump, command, tmp_path):
    a, b = dump(faulty), dump(faulty, MIXED)
    status, text = command(a, b, "--mixlist")
    assert status == 1
    assert (
        f"test_compare.py:{faulty.__code__.co_firstlineno + 1}: overflow in power (Square)"
        in text.splitlines()[0]
    )
    kept = json.loads((tmp_path / "suggested_mixlist.json").read_text())
    assert "Square" in kept["black-list"]["to-add"]

    report = json.loads(command("--json", a, b)[1])
    assert [culprit["op"] for culprit in report["culprits"]] == ["power"]
    (row,) = (op for op in report["ops"] if op["op"] == "power")
    x, y = (np.load(next(f.rglob("Square.*.npy"))).astype(float).ravel() for f in (a, b))
    assert row["cosine"] == pytest.approx(x @ y / np.linalg.norm(x) / np.linalg.norm(y))
    assert row["max_absolute_error"] == np.abs(x - y).max()
    assert row["max_relative_error"] == (np.abs(x - y) / x).max()
    assert (row["overflows"], row["underflows"]) == ((x >= 65520).sum(), 0)
    assert json.loads(command("--json", b, a)[1]) == report


def test_ordinary_rounding_is_no_culprit(dump, command, tmp_path):
    status, text = command(dump(sound), dump(sound, MIXED), "--mixlist")
    assert (status, "no culprit" in text) == (0, True)
    assert not (tmp_path / "suggested_mixlist.json").exists()


@pytest.mark.parametrize("mode", [None, MIXED])
def test_without_a_culprit_it_says_what_to_try_next(dump, command, tmp_path, mode):
    runs = dump(sound), dump(sound, mode)
    advice = json.loads(command("--json", "--html", "page.html", *runs)[1])["advice"]
    assert ("The dumps are equal" in advice[0]) == (mode is None)
    for text in (" ".join(advice), command(*runs)[1], (tmp_path / "page.html").read_text()):
        assert "Compare a later step" in text


def test_a_culprit_needs_no_further_advice(dump, command):
    assert json.loads(command("--json", dump(faulty), dump(faulty, MIXED))[1])["advice"] == []


def test_a_changed_constant_is_found_without_any_mode(dump, command):
    a, b = (dump(lambda x, c=c: sound(tf.multiply(sound(x), c, "changed"))) for c in (2.0, 3.0))
    assert [c["op"] for c in json.loads(command("--json", a, b)[1])["culprits"]] == ["changed"]


@pytest.mark.parametrize("dump_mode", ["all", "output"])
def test_a_dump_without_edges_compares_beside_a_newer_one(dump, command, dump_mode):
    def to_first_form(index):
        for key in index.keys() - {"format_version", "step", "tensors"}:
            del index[key]
        index["tensors"].reverse()

    a, b = (dump(faulty, mode, dump_mode=dump_mode) for mode in (None, MIXED))
    old_a, old_b = (shutil.copytree(folder, f"{folder}_old") for folder in (a, b))
    for folder in (old_a, old_b):
        edit_indexes(Path(folder), to_first_form)
    for pair in ((old_a, b), (a, old_b)):
        report = json.loads(command("--json", *pair)[1])
        assert [culprit["op"] for culprit in report["culprits"]] == ["power"]
    assert command(old_a, a)[0] == 0
    status, text = command(old_a, old_b)
    assert (status, "Dump at least one of the two runs again" in text) == (2, True)


@pytest.mark.parametrize(
    ("build", "settings", "message"),
    [
        (lambda x: tf.matmul(x, x, True), {}, "different models"),
        (lambda x: sound(sound(x)), {}, "different models"),
        (lambda x: sound(x, 6), {}, "has the shapes [8, 8] and [8, 6]"),
        (sound, {"seed": 1}, "start from other weights in 'dense/kernel/read'"),
        (sound, {"data": 1}, "'x:0' is fed other values at step 0"),
        (sound, {"steps": 3, "dump_step": "2"}, "no step in common, but [0] and [2]"),
        (sound, {"dump_data": "stats"}, "has statistics and no tensors"),
        (sound, {"steps": 0}, "holds no dump"),
    ],
)
def test_folders_that_do_not_belong_together(dump, command, build, settings, message):
    status, text = command(dump(sound), dump(build, **settings))
    assert (status, message in text) == (2, True), text


def test_a_folder_that_was_used_twice(dump, command):
    a, b = dump(sound), dump(sound)
    (session,) = a.iterdir()
    shutil.copytree(session, f"{session}_2")
    assert "they hold 2 and 1 sessions" in command(a, b)[1]
    assert command(session, b)[0] == command(session / "step_0", b)[0] == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: next(f.rglob("Tanh*")).write_bytes(b""), "is missing or damaged"),
        (lambda f: next(f.rglob("Tanh*")).unlink(), "is missing or damaged"),
        (lambda f: np.save(next(f.rglob("Tanh*")), np.array([None])), "is missing or damaged"),
        (lambda f: next(f.rglob("index.json")).write_text("[" * 10**5), "cannot be read"),
        (lambda f: edit_indexes(f, lambda i: i["tensors"][0].update(file="../x")), "a plain name"),
        (lambda f: edit_indexes(f, lambda i: i["ops"][1].update(inputs=3)), "ops[1].inputs must"),
        (lambda f: edit_indexes(f, lambda i: i.update(format_version=2)), "format_version must"),
        (shutil.rmtree, "There is no folder"),
    ],
)
def test_damage_is_named(dump, command, damage, message):
    a, b = dump(sound), dump(sound)
    damage(b)
    status, text = command(a, b)
    assert (status, message in text) == (2, True), text


def test_the_page_is_one_file_and_names_stay_text(dump, command, tmp_path):
    a, b = dump(faulty), dump(faulty, MIXED)
    for path in (*a.rglob("index.json"), *b.rglob("index.json")):
        path.write_text(
            path.read_text().replace('"power"', '"<script>"').replace('"power:', '"<script>:')
        )
    assert command(a, b, "--html", "page.html")[0] == 1
    page = (tmp_path / "page.html").read_text()
    assert "overflow in &lt;script&gt;" in page
    assert page.count('<circle class="culprit"') == 1
    assert not any(word in page for word in ("<script", "src=", "href="))


def test_it_holds_less_than_one_tensor(dump, command):
    a, b = (dump(lambda x: tf.tanh(x * 2), m, shape=(2048, 4096)) for m in (None, "force_fp16"))
    tracemalloc.start()
    try:
        assert command(a, b)[0] == 0
        assert tracemalloc.get_traced_memory()[1] < 2048 * 4096 * 4
    finally:
        tracemalloc.stop()


def test_what_the_user_left_out_is_only_noted(dump, command):
    whole = dump(sound, steps=3)
    for settings in ({"dump_step": "0|2"}, {"dump_layer": "dense_1/MatMul"}, {"dump_mode": "all"}):
        status, text = command(whole, dump(sound, steps=3, **settings))
        assert (status, "leaves out" in text) == (0, "dump_mode" not in settings), text
    assert command(whole, next(whole.glob("*/step_1")))[0] == 0


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        (lambda step: (step / "index.json").unlink(), "no index.json for the steps [1]"),
        (shutil.rmtree, "lacks the steps [1]"),
        (
            lambda step: edit_indexes(step, lambda i: i["tensors"].pop()),
            "lacks the tensors of 1 op",
        ),
        (lambda step: edit_indexes(step, lambda i: i["fed"].update({"x:0": 1})), "are left out"),
    ],
)
def test_an_incomplete_dump_is_never_cleared(dump, command, cut, message):
    whole, other, bad = dump(faulty, steps=2), dump(faulty, steps=2), dump(faulty, MIXED, steps=2)
    cut(next(other.glob("*/step_1")))
    for pair in ((whole, other), (other, whole)):
        status, text = command(*pair)
        assert (status, message in text, "no culprit" in text) == (2, True, False), text
    for pair, expected in (((whole, other), 2), ((other, bad), 1)):
        status, text = command("--json", *pair)
        assert (status, json.loads(text)["ok"], json.loads(text)["complete"]) == (expected, 0, 0)


@pytest.mark.parametrize("room", [5, 7])
def test_two_dumps_that_met_a_full_disk_at_the_same_place(dump, command, monkeypatch, room):
    usage, folders = shutil.disk_usage("."), []
    for _ in range(2):
        answers = iter([usage] * room)
        monkeypatch.setattr(
            shutil, "disk_usage", lambda _, a=answers: next(a, usage._replace(free=0))
        )
        folders.append(dump(sound, steps=2))
    status, text = command(*folders)
    assert (status, "no verdict" in text) == (2, True), text


def test_a_step_that_failed_in_both_runs(dump, command, tmp_path):
    with pytest.raises(tf.errors.InvalidArgumentError):
        dump(lambda x: tf.check_numerics(tf.log(tf.py_func(np.negative, [tf.exp(x)], x.dtype)), ""))
    (step,) = tmp_path.glob("run_0/*/step_0")
    assert json.loads((step / "index.json").read_text())["finished"] is False
    assert command(step, step)[0] == 2
