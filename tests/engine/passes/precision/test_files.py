import json

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.engine.passes.precision import files, lists
from npu_bridge.graph import facts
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
    fetches = [tf.matmul(x, [[1.0]], name="product"), one * THIRD, tf.reduce_sum(x)]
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
        ({"White-List": {"to-add": [" ReduceSumD "]}}, [ROUNDED, ROUNDED, ROUNDED]),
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
    assert "Did you mean 'MatMul'" in warnings_logged[1]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (files.read_mixlist, '{\n"black-list": {"to-add": [Mul]}}', "line 2"),
        (files.read_mixlist, '{"black-list": {"to-add": "Mul"}}', "a list of names"),
        (files.read_mixlist, '["Mul"]', "a JSON object"),
        (files.read_pins, "\nMatMul float16", "line 2"),
        (files.read_pins, "m::InputDtype:flaot16,OutputDtype:float32", "line 1.*'float16'"),
    ],
)
def test_a_broken_file_is_named(saved, read, text, message):
    with pytest.raises(ValueError, match=f"file'.*{message}"):
        read(saved(text))


def test_every_name_that_we_suggest_is_read_back():
    for family in lists.WHITE | lists.GREY | lists.BLACK | facts.MOVES.families:
        assert lists.find_family(lists.device_name(family)) == family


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


@pytest.mark.parametrize(
    ("row", "members"),
    [("White", lists.WHITE), ("Grey", lists.GREY), ("Black", lists.BLACK)],
)
def test_the_manual_publishes_the_lists(request, row, members):
    manual = (request.config.rootpath / "docs/precision.md").read_text(encoding="utf-8")
    (line,) = (line for line in manual.splitlines() if line.startswith(f"| {row} |"))
    assert line.split("|")[3].strip() == ", ".join(sorted(members))
