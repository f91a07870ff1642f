import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.models.loaded import LoadedModel
from npu_bridge.models.model import ModelError, ModelFormatError, ModelPathError
from npu_bridge.models.reading import read_model
from npu_bridge.options import Options
from tests.stored_models import (
    W1,
    W2,
    WEIGHT_BYTES,
    expected,
    export,
    export_from_tensorflow_2,
    freeze,
    mlp,
    rows,
)


def answer(model, *inputs):
    loaded = LoadedModel(model, Options())
    try:
        return loaded.run(inputs)
    finally:
        loaded.close()


def as_text(path):
    graph_def = tf.GraphDef.FromString(freeze(path).read_bytes())
    path.write_bytes(str(graph_def).replace("\n", "\r\n").encode("utf-8-sig"))
    return path


def newest_export(folder):
    export(folder / "999", lambda: mlp(lambda w, name: tf.Variable(w * 0)))
    export(folder / "1000")
    return folder


FORMS = {
    "frozen": freeze,
    "text": as_text,
    "saved": export,
    "saved as text": lambda path: export(path, as_text=True),
    "its file": lambda path: export(path) / "saved_model.pb",
    "bytes path": lambda path: bytes(export(path)),
    "folder of exports": newest_export,
    "tensorflow 2": export_from_tensorflow_2,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_its_ports_and_answers(form, tmp_path):
    model = read_model(FORMS[form](tmp_path / "my model"))
    ports = [(port.name, port.dtype, port.shape) for port in (*model.inputs, *model.outputs)]
    assert ports == [("x", np.float32, (None, 16)), ("y", np.float32, (None, 8))]
    np.testing.assert_allclose(answer(model, rows(3))[0], expected(rows(3)), atol=1e-4)


@pytest.mark.parametrize("save", [freeze, export])
def test_tensors_inside_can_be_named(save, tmp_path):
    path, hidden = save(tmp_path / "m"), np.maximum(rows(2) @ W1, 0)
    first = read_model(path, outputs=["hidden:0"])
    np.testing.assert_allclose(answer(first, rows(2))[0], hidden, atol=1e-5)
    second = read_model(path, inputs=["hidden"])
    np.testing.assert_allclose(answer(second, hidden)[0], hidden @ W2, atol=1e-4)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"outputs": ["hiden"]}, "Did you mean 'hidden'"),
        ({"outputs": ["y:3"]}, "outputs must be names"),
        ({"outputs": []}, "no outputs"),
        ({"inputs": []}, r"lacks \['x'\]"),
        ({"inputs": ["x", "x:0"]}, "distinct"),
        ({"signature": "other"}, "serving_default"),
    ],
)
def test_bad_names_are_refused(names, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        read_model(export(tmp_path / "m"), **names)


def test_tables_are_filled_from_assets_after_a_move(tmp_path):
    (tmp_path / "words.txt").write_text("zero\none\n")

    def build():
        word = tf.placeholder(tf.string, [None])
        initializer = tf.lookup.TextFileInitializer(
            str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1
        )
        return {"word": word}, {"id": tf.lookup.StaticHashTable(initializer, -1).lookup(word)}

    moved = export(tmp_path / "m", build).rename(tmp_path / "moved")
    (tmp_path / "words.txt").unlink()
    words = np.array([b"one", b"ten"], object)
    assert answer(read_model(moved), words)[0].tolist() == [1, -1]


def test_a_frozen_loop_has_only_its_result_as_output(tmp_path):
    def build():
        x, w = tf.placeholder(tf.float32, [None, 16], "x"), tf.constant(W1[:, :16])
        step = lambda i, h: (i + 1, tf.tanh(h @ w))  # noqa: E731
        tf.identity(tf.while_loop(lambda i, h: i < 2, step, (0, x))[1], "y")

    model = read_model(freeze(tmp_path / "m.pb", build))
    assert [port.name for port in model.outputs] == ["y"]
    wanted = np.tanh(np.tanh(rows(2) @ W1[:, :16]) @ W1[:, :16])
    np.testing.assert_allclose(answer(model, rows(2))[0], wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.om", b"IMOD", "compiled for a card.*npu-bridge atc"),
        ("m.pb", b"IMOD\0\1", "compiled for a card"),
        ("m.MindIR", b"x", "MindSpore model.*SavedModel"),
        ("m.pb", b"", "holds no graph"),
        ("m.pb", b"\xff\xfe\0", "damaged"),
        ("m.pb", b"node { name: 'a' op: 'Unheard' }", "Unheard"),
        ("m.pb", b"node { attr { value { func {" * 5000, "damaged"),
    ],
    ids=range(7),
)
def test_other_files_are_refused_with_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelFormatError, match=message):
        read_model(tmp_path / name)


def test_what_is_no_whole_model_is_refused(tmp_path):
    for path in (tmp_path / "absent.pb", tmp_path, "", "a\0b"):
        with pytest.raises(ModelPathError):
            read_model(path)
    with pytest.raises(ModelFormatError, match=r"not frozen.*w1"):
        read_model(freeze(tmp_path / "m.pb", lambda: mlp(tf.Variable)), outputs=["y"])

    next(export(tmp_path / "m").glob("variables/*.data*")).write_bytes(b"short")
    used = runtime.get_device(0).memory.used
    with pytest.raises(ModelFormatError, match="cannot be loaded"):
        LoadedModel(read_model(tmp_path / "m"), Options())
    assert runtime.get_device(0).memory.used == used


@pytest.mark.parametrize("save", [freeze, export])
def test_the_weights_are_charged_once(save, tmp_path):
    model = read_model(save(tmp_path / "m"))
    device = runtime.Device(0, WEIGHT_BYTES)
    loaded = LoadedModel(model, Options(), device=device)
    assert device.memory.used == loaded.weight_bytes == WEIGHT_BYTES
    assert loaded.output_shapes([(5, 16)]) == [(5, 8)]
    with pytest.raises(runtime.OutOfMemoryError, match="the model 'm'"):
        LoadedModel(model, Options(), device=device)
    loaded.close()
    assert device.memory.used == 0
