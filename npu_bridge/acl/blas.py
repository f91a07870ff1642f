"""Matrix products on device memory. Matrices lie row by row, and their strides are reserved."""

from __future__ import annotations

from npu_bridge.acl.core.tensors import TensorDesc, TensorSpec, dtype_of
from npu_bridge.acl.operators.running import Operator
from npu_bridge.acl.status import integer, returns_status

__all__ = ["gemm_ex", "gemv_ex"]
_LARGEST = 2**31 - 1


@returns_status
def gemm_ex(
    trans_a: int, trans_b: int, trans_c: int, m: int, n: int, k: int, alpha: int,
    a: int, lda: int, type_a: int, b: int, ldb: int, type_b: int, beta: int,
    c: int, ldc: int, type_c: int, compute_type: int, stream: int,
) -> None:  # fmt: skip
    """Queue ``C = alpha op(A) op(B) + beta C``. `alpha` and `beta` point to values of C's type."""
    integer("trans_c", trans_c, 0, 0)
    _gemm((trans_a, trans_b), (m, n, k), (a, b, c, alpha, beta), (type_a, type_b, type_c), stream)


@returns_status
def gemv_ex(
    trans_a: int, m: int, n: int, alpha: int, a: int, lda: int, type_a: int,
    x: int, incx: int, type_x: int, beta: int, y: int, incy: int, type_y: int,
    compute_type: int, stream: int,
) -> None:  # fmt: skip
    """Queue ``y = alpha op(A) x + beta y``, where ``op(A)`` has `m` rows and `n` columns."""
    _gemm((trans_a, 0), (m, 1, n), (a, x, y, alpha, beta), (type_a, type_x, type_y), stream)


def _gemm(
    transposes: tuple[int, ...],
    sizes: tuple[int, ...],
    pointers: tuple[int, ...],
    types: tuple[int, ...],
    stream: int,
) -> None:
    flip_a, flip_b = (bool(integer("Each transposition", each, 0, 2)) for each in transposes)
    m, n, k = (integer("Each size", size, 1, _LARGEST) for size in sizes)
    type_a, type_b, type_c = (dtype_of("Each type", number) for number in types)
    tensors = [
        TensorSpec("a", type_a, (k, m) if flip_a else (m, k)),
        TensorSpec("b", type_b, (n, k) if flip_b else (k, n)),
        TensorSpec("c", type_c, (m, n)),
        TensorSpec("alpha", type_c, ()),
        TensorSpec("beta", type_c, ()),
    ]
    descs = list(map(TensorDesc, tensors))
    spans = [(integer(t.name, p, 1), t.size) for t, p in zip(tensors, pointers, strict=True)]
    operator = Operator("GEMM", descs, descs[2:3], {"transpose_a": flip_a, "transpose_b": flip_b})
    operator.queue(spans, spans[2:3], stream)
