"""The benchmark's readers and its fit, on files made here."""

import json
import struct

import numpy as np
import pytest

from benchmarks.real_card import compiled, fusions, op_types, values
from benchmarks.real_card.stand_in import stand_in
from npu_bridge import runtime
from npu_bridge.engine.passes.precision import policy_for
from npu_bridge.options import Options

FLOAT32, FLOAT16 = 1, 2


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, value):
    if isinstance(value, int):
        return varint(number * 8) + varint(value)
    content = value.encode() if isinstance(value, str) else value
    return varint(number * 8 + 2) + varint(len(content)) + content


def op(name, op_type, inputs, output, fused=()):
    names = field(1, b"".join(field(2, each) for each in fused))
    parts = [field(1, name), field(2, op_type), field(34, field(2, output))]
    parts.append(field(10, field(1, "_datadump_original_op_names") + field(2, names)))
    parts += [field(5, f"{source}:0") + field(33, field(2, dtype)) for source, dtype in inputs]
    return field(6, b"".join(parts))


@pytest.fixture
def model(tmp_path):
    operands = [("slice", FLOAT16), ("w", FLOAT16), ("w", FLOAT16)]
    ops = [
        op("x", "Data", [], FLOAT32),
        op("w", "Const", [], FLOAT16),
        op("cast", "Cast", [("x", FLOAT32)], FLOAT16),
        op("slice", "StridedSliceD", [("cast", FLOAT16)], FLOAT16),
        op("dense", "MatMulV2", operands, FLOAT16, ["product", "bias"]),
        op("resize", "ResizeBilinearV2D", [("dense", FLOAT16)], FLOAT32),
    ]
    graph = field(7, b"".join(ops))
    partitions = struct.pack("<7I", 2, 1, 0, 3, 0, 3, len(graph))
    path = tmp_path / "model.om"
    path.write_bytes(b"IMOD".ljust(256, b"\0") + partitions + b"abc" + graph)
    return path


def test_a_compiled_models_ops_are_read(model):
    *_, dense, resize = compiled.read_ops(model)
    assert dense.originals == ["product", "bias"]
    assert resize == (
        "resize",
        "ResizeBilinearV2D",
        [("dense", "float16")],
        ["float32"],
        ["resize"],
    )


@pytest.mark.parametrize("length", [2, 258, 270, -1])
def test_a_cut_file_is_refused(model, length):
    model.write_bytes(model.read_bytes()[:length])
    with pytest.raises(ValueError, match=r"model\.om is no model"):
        compiled.read_ops(model)


@pytest.mark.parametrize(
    ("mode", "differing"),
    [("force_fp16", []), ("allow_fp32_to_fp16", ["slice", "dense", "resize"])],
)
def test_types_agree_only_in_the_mode_of_the_file(model, mode, differing):
    policy = policy_for(Options(precision_mode=mode), runtime.chip_named("Ascend310"))
    compared = list(op_types.compare(*stand_in(compiled.read_ops(model)), policy))
    assert len(compared) == 3
    assert [each.op.name for each in compared if each.card != each.ours] == differing


def test_the_fit_finds_codes_from_the_used_values_alone():
    random = np.random.default_rng(0)
    weights, codes = random.normal(size=(3, 40)), random.normal(size=(5, 3))

    def decode(codes):
        return np.maximum(codes @ weights, 0.2 * codes @ weights)

    used = random.random((5, 40)) < 0.5
    found = values.fit(decode, codes + 0.3, np.where(used, decode(codes), 99), used)
    np.testing.assert_allclose(found, codes, atol=1e-5)


def test_a_fusion_counts_once_for_each_report_in_which_it_took_effect(tmp_path):
    entry = {"ub_fusion": {"A": {"effect_times": "2"}, "B": {"effect_times": "0"}}}
    texts = [json.dumps([entry, None]), f"{json.dumps(entry)}null{json.dumps(entry)}\n"]
    for number, text in enumerate(texts):
        (tmp_path / str(number)).write_text(text)
    assert fusions.count_reports(tmp_path.iterdir()) == {"A": 2}
