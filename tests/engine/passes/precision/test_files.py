import json

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.engine.passes.precision import files
from tests.support import device_session

THIRD, ROUNDED = np.float32(1 / 3), np.float32(np.float16(1 / 3))


@pytest.fixture
def saved(tmp_path):
    def save(content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return str(tmp_path / "file")

    return save


def results(**options):
    """A third, through a matrix multiply, a grey op and a black one."""
    x = tf.placeholder_with_default([[THIRD]], [1, 1])
    one = tf.matmul(x * 0 + 1, [[1.0]])
    fetches = [tf.matmul(x, [[1.0]], name="product"), one * THIRD, tf.reduce_mean(x)]
    with device_session(**options) as session:
        return [value.item() for value in session.run(fetches)]


@pytest.mark.parametrize(
    ("mixlist", "expected"),
    [
        ({}, [ROUNDED, ROUNDED, THIRD]),
        ({"black-list": {"to-add": ["MatMulV2"]}}, [THIRD, THIRD, THIRD]),
        ({"black-list": {"to-add": ["mul"]}}, [ROUNDED, THIRD, THIRD]),
        ({"gray-list": {"to-remove": ["Mul"], "to-add": []}}, [ROUNDED, THIRD, THIRD]),
        ({"white-list": {"to-remove": ["MatMul"]}}, [THIRD, THIRD, THIRD]),
        ({"White-List": {"to-add": [" ReduceMeanD "]}}, [ROUNDED, ROUNDED, ROUNDED]),
    ],
)
def test_a_mixlist_moves_ops(saved, mixlist, expected):
    assert results(precision_mode="allow_mix_precision", modify_mixlist=saved(mixlist)) == expected


def test_the_black_list_holds_under_force_fp16(saved):
    path = saved({"black-list": {"to-add": ["MatMul"]}})
    assert results(precision_mode="force_fp16", modify_mixlist=path) == [THIRD, ROUNDED, ROUNDED]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_mixlist_is_read_as_people_save_it(saved, encoding):
    text = "{\r\n// why\r\n"
    text += '"black-list": {"to-add": ["softmaxv2", "Conv3D", "Conv3DTransposeD",],},\r\n}'
    moved = files.read_mixlist(saved(text, encoding))
    assert moved == dict.fromkeys(["Softmax", "Conv3D", "Conv3DBackpropInput"], "black-list")


def test_unknown_ops_and_keys_warn(saved, warnings_logged):
    assert files.read_mixlist(saved({"black-list": {"to-add": ["MatMu1V2"]}, "blak": {}})) == {}
    assert "'blak'" in warnings_logged[0]
    assert "'MatMu1V2'" in warnings_logged[1]
    assert "Did you mean 'MatMulV2'" in warnings_logged[1]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (files.read_mixlist, '{\n"black-list": {"to-add": [Mul]}}', "line 2"),
        (files.read_mixlist, '{"black-list": {"to-add": "Mul"}}', "a list of names"),
        (files.read_mixlist, '["Mul"]', "a JSON object"),
        (files.read_custom_types, "\nMatMul float16", "line 2"),
        (files.read_custom_types, "m::InputDtype:flaot16,OutputDtype:float32", "line 1.*'float16'"),
    ],
)
def test_a_broken_file_is_named(saved, read, text, message):
    with pytest.raises(ValueError, match=f"file'.*{message}"):
        read(saved(text))


@pytest.mark.parametrize(
    ("colour", "name", "warning"),
    [
        ("black-list", "MaxPool", "asks for MaxPool in float32, which that op lacks"),
        ("white-list", "FakeQuantWithMinMaxArgs", "in float16, which that op lacks"),
        ("white-list", "Cholesky", "not in the card's op table"),
        ("black-list", "layernormgrad", "only a card's compiler makes"),
    ],
)
def test_an_entry_that_can_have_no_effect_says_why(saved, warnings_logged, colour, name, warning):
    files.read_mixlist(saved({colour: {"to-add": [name]}}))
    assert warning in "".join(warnings_logged)


def test_no_pin_gives_an_op_a_type_that_it_lacks(saved, warnings_logged):
    pooled = tf.nn.max_pool(
        tf.placeholder_with_default([[[[THIRD]]]], None), 1, 1, "SAME", name="p"
    )
    pins = saved("p::InputDtype:float32,OutputDtype:float32")
    with device_session(precision_mode="force_fp32", customize_dtypes=pins) as session:
        assert session.run(pooled) == ROUNDED
    assert "asks for MaxPool in float32" in warnings_logged[0]


@pytest.mark.parametrize(
    ("text", "mode", "expected"),
    [
        (
            "OpType::MatMulV2:InputDtype:float32,float32,float32,OutputDtype:float32",
            "force_fp16",
            THIRD,
        ),
        (
            "\ufeff#\r\n optype::matmul: InputDtype: FLOAT16, float16, OutputDtype:float32\r\n",
            "",
            ROUNDED,
        ),
        ("product::InputDtype:float32,float32,OutputDtype:float16 // by name", "", ROUNDED),
    ],
)
def test_customize_dtypes_pins_an_op_in_any_mode(saved, text, mode, expected):
    assert results(precision_mode=mode, customize_dtypes=saved(text))[0] == expected


def test_a_repeated_entry_is_not_dropped(saved, warnings_logged):
    with pytest.raises(ValueError, match="'black-list' two different values"):
        files.read_mixlist(saved('{"black-list": {"to-add": ["Square"]}, "black-list": {}}'))
    line = "OpType::{0}:InputDtype:{1},{1},OutputDtype:{1}\n".format
    assert files.read_custom_types(saved(line("MatMul", "float16") * 2)).by_family
    with pytest.raises(ValueError, match="line 2, gives 'matmul' other types"):
        files.read_custom_types(saved(line("MatMul", "float16") + line("matmul", "float32")))
    files.read_custom_types(saved(line("MatMul", "float16") + line("MatMulV2", "float32")))
    assert any("replaces an earlier line" in message for message in warnings_logged)
