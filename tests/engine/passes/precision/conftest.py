import pytest

from npu_bridge.ops import native


@pytest.fixture(params=["kernel", "numpy"])
def either_rounder(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(native, "ops_or_warn", lambda: None)
    elif not native.available():
        pytest.skip(native.unavailable_reason())


@pytest.fixture(autouse=True)
def in_a_fresh_graph(graph):
    pass
