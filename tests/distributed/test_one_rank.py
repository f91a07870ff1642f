import pytest
import tensorflow as tf

from hccl.manage import api
from hccl.split.api import set_split_strategy_by_idx, set_split_strategy_by_size
from npu_bridge.hccl import hccl_ops
from npu_bridge.npu_init import NPUDistributedOptimizer, npu_allreduce
from tests.support import device_session

pytestmark = pytest.mark.usefixtures("graph")


def test_collectives_give_their_input_back():
    variable = tf.Variable([1.0, 2.0])
    results = [
        hccl_ops.allreduce(variable, "max"),
        hccl_ops.reduce(variable, "prod", 0),
        hccl_ops.allgather(variable, 1),
        hccl_ops.reduce_scatter(variable, "sum", 1),
        *hccl_ops.broadcast([variable], 0),
        *npu_allreduce([variable]),
        *tf.gradients(hccl_ops.allreduce(variable**2 / 2, "sum"), variable),
    ]
    with device_session() as session:
        session.run(variable.initializer)
        assert [value.tolist() for value in session.run(results)] == [[1, 2]] * 7


def test_the_distributed_optimizer_keeps_sparse_and_missing_gradients():
    table, unused = tf.Variable([1.0, 2.0]), tf.Variable(0.0)
    optimizer = NPUDistributedOptimizer(tf.train.AdamOptimizer())
    (sparse, _), missing = optimizer.compute_gradients(tf.gather(table, [0]))
    assert isinstance(sparse, tf.IndexedSlices)
    assert missing == (None, unused)


@pytest.mark.parametrize("rank_id", ["3", "npu8p"])
def test_a_lone_process_is_rank_zero(monkeypatch, rank_id):
    monkeypatch.setenv("RANK_ID", rank_id)
    assert (api.get_rank_id(), api.get_local_rank_id()) == (0, 0)
    assert (api.get_rank_size(), api.get_local_rank_size()) == (1, 1)


def test_groups(monkeypatch):
    monkeypatch.setenv("RANK_SIZE", "4")
    monkeypatch.setenv("RANK_ID", "3")
    api.create_group("odd", 2, [1, 3])
    assert (api.get_rank_id("odd"), api.get_rank_size("odd")) == (1, 2)
    assert api.get_world_rank_from_group_rank("odd", 0) == 1
    api.destroy_group("odd")
    with pytest.raises(ValueError, match=r"create_group\. Received: 'odd'"):
        api.get_rank_size("odd")


@pytest.mark.parametrize(
    ("call", "error", "argument"),
    [
        (lambda: hccl_ops.allreduce(1.0, "mean"), ValueError, "reduction"),
        (lambda: hccl_ops.allreduce(tf.constant(1, tf.float64), "sum"), TypeError, "tensor"),
        (lambda: hccl_ops.broadcast(tf.constant([1]), 0), TypeError, "tensor"),
        (lambda: hccl_ops.broadcast([1], 1), ValueError, "root_rank"),
        (lambda: hccl_ops.allgather([1], 8), ValueError, "rank_size"),
        (lambda: api.create_group("g", 2, [0]), ValueError, "rank_num"),
        (lambda: set_split_strategy_by_idx([3, 3]), ValueError, "idxList"),
        (lambda: set_split_strategy_by_size([60, 60]), ValueError, "dataSizeList"),
    ],
)
def test_bad_arguments_are_named(call, error, argument):
    with pytest.raises(error, match=f"{argument} must be .*Received"):
        call()
