import numpy as np
import pytest
import tensorflow as tf2
import tensorflow.compat.v1 as tf

from npu_bridge import cli
from npu_bridge.compat.tf1.internals import eager_mode
from npu_bridge.inference import InputError, LoadError, lite
from tests.stored_models import W1, W2, expected, export, freeze, mlp, rows


def built(path, **arguments):
    model = lite.Model()
    model.build_from_file(str(path), lite.ModelType.MINDIR, **arguments)
    return model


def predicted(model, array):
    return model.predict([array])[0].get_data_to_numpy()


def from_tensorflow_2(folder):
    with eager_mode():
        module = tf2.Module()
        module.w1 = tf2.Variable(W1)
        serve = tf2.function(lambda x: tf.nn.relu(x @ module.w1) @ W2)
        tf2.saved_model.save(
            module, str(folder), serve.get_concrete_function(tf.TensorSpec([1, 16]))
        )
    return folder


@pytest.mark.parametrize(
    "store",
    [
        lambda path: freeze(path, lambda: mlp(batch=1)),
        lambda path: export(path, lambda: mlp(tf.Variable, batch=1)),
        from_tensorflow_2,
    ],
)
def test_a_model_of_fixed_sizes_is_resized(tmp_path, store):
    model = built(store(tmp_path / "m"))
    inputs = model.get_inputs()
    model.resize(tuple(inputs), ((3, 16),))
    assert inputs[0].shape == [3, 16]
    np.testing.assert_allclose(predicted(model, rows(3).ravel()), expected(rows(3)), atol=1e-4)


def test_a_failed_resize_leaves_the_model_as_it_was(tmp_path):
    model = built(freeze(tmp_path / "m.pb", lambda: mlp(batch=1)))
    with pytest.raises(RuntimeError, match=r"with inputs of \[\[1, 15\]\]"):
        model.resize(model.get_inputs(), [[1, 15]])
    with pytest.raises(TypeError, match="dims"):
        model.resize(model.get_inputs(), [[1, "16"]])
    with pytest.raises(InputError, match=r"of shape \[1, 16\]"):
        predicted(model, rows(2).ravel())
    np.testing.assert_allclose(predicted(model, rows(1).ravel()), expected(rows(1)), atol=1e-4)


def test_what_a_model_tells_of_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    freeze(tmp_path / "m.pb")
    flags = "--model=m.pb --framework=3 --output=m --soc_version=Ascend310 --input_shape=x:-1,16"
    assert cli.main(["atc", *flags.split(), "--dynamic_dims=1;4"]) == 0
    model = built("m.om")
    assert (str(lite.Model()), str(model)) == ("model_path: .", "model_path: m.om.")
    keys = ("input_shape", "dynamic_dims", "user_info")
    assert list(map(model.get_model_info, keys)) == ["x:-1,16", "1;4", ""]
    assert isinstance(model.get_outputs()[0], lite.TensorMeta)
    with pytest.raises(LoadError, match="config_path"):
        built("m.om", config_path="none.ini")


def test_what_cannot_be_emulated_says_so(warnings_logged):
    group = lite.ModelGroup(lite.ModelGroupFlag.SHARE_WEIGHT)
    group.add_model([lite.Model(), lite.Model()])
    assert "has no effect" in warnings_logged[0]
    with pytest.raises(TypeError, match="models"):
        group.add_model([lite.Model(), "m.pb"])
    for call in (lite.Converter, lambda: lite.Model().update_weights([])):
        with pytest.raises(NotImplementedError, match="cannot run here"):
            call()
