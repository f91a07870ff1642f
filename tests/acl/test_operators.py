import json

import numpy as np
import pytest

import acl
from npu_bridge.acl.core.tensors import DATA_TYPES
from tests.acl.calls import download, free_bytes, malloc, ok, paused, refused, upload

pytestmark = pytest.mark.usefixtures("device")
RNG = np.random.default_rng(0)
A, B = (RNG.normal(size=shape).astype(np.float32) for shape in ((2, 3), (3, 3)))
IMAGE = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
ATTR_KINDS = {bool: "bool", int: "int", float: "float", str: "string", list: "list_int"}


def on_device(array):
    desc = acl.create_tensor_desc(DATA_TYPES[array.dtype.name], list(array.shape), 0)
    return desc, acl.create_data_buffer(upload(malloc(array.nbytes), array.tobytes()), array.nbytes)


def value(buffer, like):
    return np.frombuffer(download(acl.get_data_buffer_addr(buffer), like.nbytes), like.dtype)


def run(op, inputs, like, **attrs):
    attr, (descs, buffers) = acl.op.create_attr(), zip(*map(on_device, inputs), strict=True)
    for name, each in attrs.items():
        ok(getattr(acl.op, f"set_attr_{ATTR_KINDS[type(each)]}")(attr, name, each))
    desc, buffer = on_device(np.zeros_like(like))
    status = acl.op.execute_v2(op, list(descs), list(buffers), [desc], [buffer], attr, 0)
    status = status or acl.rt.synchronize_stream(0)
    return value(buffer, like).reshape(like.shape), status


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "expected"),
    [
        ("Add", [A, A[0]], {}, A + A[0]),
        ("Adds", [A], {"value": 2.0}, A + 2),
        ("Abs", [np.int32([-1, 2])], {}, np.int32([1, 2])),
        ("MatMulV2", [A, B, A[0]], {"transpose_x2": True}, A @ B.T + A[0]),
        (
            "MatMul",
            [np.ones((1, 4096), np.float16), np.ones((4096, 1), np.float16)],
            {},
            np.float16([[4096]]),
        ),
        ("BatchMatMul", [A[None], B[None]], {"adj_x1": False, "adj_x2": False}, (A @ B)[None]),
        ("ArgMaxV2", [np.float16(A), np.int32(1)], {}, np.int32(A.argmax(1))),
        ("ArgMaxD", [A], {"dimension": 0}, np.int32(A.argmax(0))),
        ("ReduceSumD", [A], {"axes": [1], "keep_dims": True}, A.sum(1, keepdims=True)),
        ("ReduceMean", [A, np.int32([0])], {}, A.mean(0)),
        ("SoftmaxV2", [A], {"axes": [0]}, np.exp(A) / np.exp(A).sum(0)),
        ("ConcatD", [A, B], {"concat_dim": 0, "N": 2}, np.concatenate([A, B])),
        ("AddN", [A, A, A], {}, 3 * A),
        ("TransposeD", [A], {"perm": [1, 0]}, A.T),
        ("Slice", [B, np.int32([1, 0]), np.int32([2, 1])], {}, B[1:, :1]),
        ("GatherV2", [B, np.int32([2, 0]), np.int32(0)], {}, B[[2, 0]]),
        ("Greater", [A, -A], {}, A > 0),
        ("Cast", [np.float32([1e5, 0.1])], {"dst_type": 1}, np.float16([65504, 0.1])),
        ("LeakyRelu", [A], {"negative_slope": 0.5}, np.maximum(A, A / 2)),
        ("FastGelu", [A], {}, A / (1 + np.exp(-1.702 * A))),
        (
            "Conv2D",
            [IMAGE, np.ones((1, 1, 2, 2), np.float32)],
            {"strides": [1, 1, 2, 2], "pads": [0, 0, 0, 0]},
            np.float32([[[[10, 18], [42, 50]]]]),
        ),
        (
            "MaxPool",
            [IMAGE],
            {
                "ksize": [1, 1, 2, 2],
                "strides": [1, 1, 2, 2],
                "padding": "VALID",
                "data_format": "NCHW",
            },
            IMAGE[..., 1::2, 1::2],
        ),
    ],
)
def test_an_operator_by_its_name(op, inputs, attrs, expected):
    np.testing.assert_allclose(ok(run(op, inputs, expected, **attrs)), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "status", "words"),
    [
        ("MatMull", [A], {}, 100024, "Did you mean 'MatMul'"),
        ("LayerNorm", [A], {}, 100024, "TensorFlow has no such op"),
        ("Add", [A], {}, 100021, "takes the inputs ['x', 'y']"),
        ("Add", [A, B], {}, 100021, "Dimensions must be equal"),
        ("Abs", [B], {}, 100022, "has the shape [3, 3]"),
        ("Abs", [A], {"axis": 1}, 100023, "no attribute 'axis'"),
        ("Assign", [A, A], {}, 200006, "cannot run by itself"),
        ("GatherV2", [B, np.int32([5, 0]), np.int32(0)], {}, 507011, "is not in [0, 3)"),
    ],
)
def test_a_bad_call_gives_a_status(op, inputs, attrs, status, words):
    refused(run(op, inputs, A, **attrs), status, words)


def test_a_handle_a_constant_and_a_cast_wait_their_turn(stream):
    (x, source), (half, middle), (y, target) = map(
        on_device, (A, np.float16(0 * A), np.float16([0, 0]))
    )
    axis, one = acl.create_tensor_desc(3, [1], 2), np.int32([1])
    ok(acl.set_tensor_const(axis, acl.util.numpy_to_ptr(one), 4))
    before, handle = free_bytes(), ok(acl.op.create_handle("ReduceMax", [half, axis], [y], 0))
    with paused(stream):
        ok(acl.op.cast(x, source, half, middle, 0, stream))
        ok(
            acl.op.execute_with_handle(
                handle, [middle, acl.create_data_buffer(0, 0)], [target], stream
            )
        )
        assert not value(target, np.float16([0, 0])).any()
    ok(acl.rt.synchronize_stream(stream))
    assert value(target, np.float16([0, 0])).tolist() == np.float16(A).max(1).tolist()
    assert free_bytes() == before


@pytest.mark.parametrize("beta", [0, 0.5])
def test_matrix_products(beta):
    def pointer(array):
        return upload(malloc(array.nbytes), np.ascontiguousarray(array).tobytes())

    left, right = np.round(A * 16) / 16, np.round(B * 16) / 16  # Sums are exact in any order.
    old = left if beta else left * np.nan
    alpha, scale, c, y = map(pointer, (np.float32([2]), np.float32([beta]), old, old[0, :2]))
    a, b = (pointer(left), -1, 0), (pointer(right.T), -1, 0)
    ok(acl.blas.gemm_ex(0, 1, 0, 2, 3, 3, alpha, *a, *b, scale, c, -1, 0, 0, 0))
    ok(acl.blas.gemv_ex(0, 2, 3, alpha, *a, *b, scale, y, -1, 0, 0, 0))
    ok(acl.rt.synchronize_stream(0))
    expected = 2 * left @ right + beta * left, 2 * left @ right[:, 0] + beta * left[0, :2]
    for address, result in zip((c, y), expected, strict=True):
        np.testing.assert_array_equal(
            np.frombuffer(download(address, result.nbytes), np.float32), result.ravel()
        )


def test_a_profile_holds_what_ran_between_start_and_stop(tmp_path):
    config = acl.prof.create_config([0], 1, 0, 7)
    refused(acl.prof.start(config), 100043)
    ok(acl.prof.init(str(tmp_path)))
    for call in (acl.prof.start, lambda _: 0, acl.prof.stop):
        ok(run("MatMul", [A, B], A))
        ok(call(config))
    ok(run("MatMul", [A, B], A))
    ok(acl.prof.finalize())
    (path,) = tmp_path.glob("*/profile.json")
    profile = json.loads(path.read_text())
    assert (profile["step_count"], "MatMul" in {op["type"] for op in profile["ops"]}) == (2, True)
