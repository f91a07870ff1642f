import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from npu_bridge.compare.accuracy.difference import Difference

TENSORS = arrays(np.float32, 12, elements=st.floats(width=32))


@given(TENSORS, TENSORS, st.integers(0, 12))
def test_pieces_add_up_to_the_whole(a, b, cut):
    pieces = Difference.between(a[:cut], b[:cut])
    pieces.add(Difference.between(a[cut:], b[cut:]))
    whole = Difference.between(a, b)
    for name in ("error", "max_absolute", "max_relative", "overflows", "underflows", "non_finite"):
        assert getattr(pieces, name) == pytest.approx(getattr(whole, name))
    assert -1 <= whole.cosine <= 1


@given(TENSORS)
def test_a_tensor_does_not_differ_from_itself(a):
    seen = Difference.between(a, a.copy())
    assert (seen.error, seen.overflows, seen.underflows, seen.non_finite) == (0, 0, 0, 0)
    assert seen.cosine == pytest.approx(1)


def test_what_float16_cannot_hold_is_counted():
    a = np.float32([1e5, -1e5, 65510, 1e-9, 0, 1, np.nan])
    seen = Difference.between(a, np.float32([65504, -np.inf, 65504, 0, 0, np.nan, np.nan]))
    assert (seen.overflows, seen.underflows, seen.non_finite) == (2, 1, 2)
