import numpy as np
import pytest

from npu_bridge.npu_cpu.lru_cache import LruCache
from npu_bridge.npu_cpu.npu_cpu_ops import embeddingrankid, randomchoicewithmask
from tests.ops.graphs import new_session, normal


@pytest.mark.parametrize("count", [0, 3, 30])
@pytest.mark.parametrize("threshold", [0, 99])
def test_a_draw_holds_distinct_true_elements_and_then_zeros(count, threshold):
    x = normal(4, 5) > threshold
    with new_session() as session:
        indices, mask = session.run(randomchoicewithmask(x, count))
    found = min(count or x.sum(), x.sum())
    assert (indices.dtype, indices.shape) == (np.int32, (count or found, 2))
    assert mask.tolist() == [k < found for k in range(count or found)]
    assert len({tuple(index) for index in indices[mask] if x[tuple(index)]}) == found
    assert not indices[~mask].any()


def test_draws_are_uniform_and_follow_the_seed():
    def draws():
        with new_session() as session:
            indices, _ = randomchoicewithmask([True, False, True, True], 1, seed=7)
            return [session.run(indices).item() for _ in range(300)]

    first = draws()
    assert first == draws()
    assert np.bincount(first) == pytest.approx([100, 0, 100, 100], rel=0.25)


def test_rows_are_dealt_out_over_the_hosts():
    high = 2**63 + 5
    with new_session() as session:
        hosts = np.array([[0, 1000, 64], [8, high, 64]], np.uint64)
        rows = session.run(embeddingrankid(hosts, [0, 1, 4, 7], row_memory=16))
    assert rows.tolist() == [[0, 1000, 16], [8, high, 16], [0, 1032, 16], [8, high + 48, 16]]


def test_the_rdma_cache_says_why_it_is_missing():
    with pytest.raises(NotImplementedError, match=r"LruCache.*RDMA"):
        LruCache()
