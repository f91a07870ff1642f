import numpy as np
import pytest

from npu_bridge.inference import backlog
from npu_bridge.inference.request import BlockingRequest


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(backlog, "monotonic", lambda: now[0])
    return now


def a_request():
    return BlockingRequest([np.zeros((1, 2))], None)


@pytest.mark.parametrize(("callers", "max_rows"), [(3, 8), (6, 3)])
def test_a_batch_waits_for_answered_callers_until_all_are_back_or_it_is_full(
    clock, callers, max_rows
):
    waiting = backlog.Backlog(max_rows, 0)
    waiting.expect(callers)
    assert [waiting.add(a_request()) for _ in range(2)] == [False, False]
    assert waiting.seconds_to_wait() == pytest.approx(callers * 50e-6)
    assert waiting.add(a_request())
    assert waiting.seconds_to_wait() == 0


def test_callers_who_do_not_return_are_soon_given_up(clock):
    waiting = backlog.Backlog(8, 0)
    waiting.expect(4)
    waiting.add(a_request())
    clock[0] = 0.001
    assert (waiting.expects_callers, waiting.seconds_to_wait()) == (False, 0)
