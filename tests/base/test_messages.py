from hypothesis import given
from hypothesis import strategies as st

from npu_bridge.base.messages import brief, must_be

LONG = st.builds(lambda text, count: text * count, st.text(min_size=1), st.integers(1, 10_000))


@given(st.recursive(LONG, lambda inner: st.lists(inner) | st.dictionaries(LONG, inner)))
def test_no_quote_is_long(value):
    assert max(len(must_be("x", "y", value)), len(brief(value))) < 450
