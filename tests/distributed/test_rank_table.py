import json

import pytest
import tensorflow as tf

from hccl.manage import api
from npu_bridge.distributed import buckets, gradients
from npu_bridge.graph.inlined import is_collective


def by_server(number=str):
    def server(name, *seats):
        devices = [
            {"device_id": number(d), "device_ip": "x", "rank_id": number(r)} for d, r in seats
        ]
        return {"server_id": name, "device": devices}

    return {
        "server_count": number(2),
        "server_list": [server("a", (4, 0)), server("b", (2, 2), (5, 1))],
    }


def by_device():
    seats = [("a", 4, 0), ("b", 2, 2), ("b", 5, 1)]
    instances = [
        {"rank_id": str(r), "server_id": s, "devices": [{"device_id": str(d)}]} for s, d, r in seats
    ]
    return {"group_list": [{"device_num": "3", "instance_count": "3", "instance_list": instances}]}


def by_pod():
    pods = [("one", "a", [2]), ("two", "b", [5, 2])]
    instances = [
        {"pod_name": p, "server_id": s, "devices": [{"device_id": str(d)} for d in ds]}
        for p, s, ds in pods
    ]
    return {"group_list": [{"device_count": "3", "instance_list": instances}]}


@pytest.fixture
def use(tmp_path, monkeypatch):
    def use(table, edit=lambda text: text, **variables):
        path = tmp_path / "table.json"
        path.write_text(edit(json.dumps(table, indent=1)), encoding="utf-8")
        for name, value in ({"RANK_SIZE": "3", "RANK_TABLE_FILE": str(path)} | variables).items():
            monkeypatch.setenv(name, value)

    return use


@pytest.mark.parametrize(
    ("table", "variables"),
    [
        (by_server(), {"RANK_ID": "2"}),
        (by_server(int), {"RANK_ID": "2"}),
        (by_server(), {"RANK_ID": "npu8p", "DEVICE_ID": "2"}),
        (by_device(), {"RANK_ID": "2"}),
        (by_pod(), {"RANK_ID": "two", "DEVICE_ID": "2"}),
        (by_pod(), {"RANK_ID": "0", "POD_NAME": "two", "DEVICE_ID": "2"}),
    ],
)
def test_each_form_is_read_as_people_save_it(use, table, variables):
    use(
        table,
        lambda text: "\ufeff" + text.replace("\n ]", ",\n ]").replace("\n", "\r\n"),
        **variables,
    )
    assert (api.get_rank_id(), api.get_local_rank_id(), api.get_local_rank_size()) == (2, 1, 2)


@pytest.mark.parametrize(
    ("edit", "variables", "message"),
    [
        (
            lambda t: t.replace('id": "1"', 'id": "2"'),
            {},
            r"server_list\[1\].device\[1\].rank_id in .*repeated",
        ),
        (lambda t: t.replace('id": "1"', 'id": "{rank}"'), {}, "rank_id in .*an integer"),
        (lambda t: t.replace('count": "2"', 'count": "3"'), {}, "server_count in .*listed, 2"),
        (lambda t: t, {"RANK_SIZE": "8"}, "server_list in .*3 devices, but RANK_SIZE is 8"),
        (lambda t: t[:-3], {}, "line"),
        (lambda t: t, {"RANK_ID": "pod", "DEVICE_ID": "7"}, "RANK_ID must be"),
    ],
)
def test_a_fault_is_named_with_its_file(use, edit, variables, message):
    use(by_server(), edit, **{"RANK_ID": "0"} | variables)
    with pytest.raises(ValueError, match=message) as error:
        api.get_rank_id()
    assert "table.json" in str(error.value)


def test_split_strategies_set_the_buckets(monkeypatch):
    monkeypatch.setattr(buckets, "_strategies", {})

    def split(sizes):
        return [list(bucket) for bucket in buckets.split(sizes, "hccl_world_group")]

    assert split([8, 2**26, 8, 8]) == [[0], [1], [2, 3]]
    buckets.set_split_strategy_by_idx([0, 2, 90])
    assert split([8] * 5) == [[0], [1, 2], [3, 4]]
    buckets.set_split_strategy_by_size([60, 40])
    assert split([10, 50, 20, 20]) == [[0, 1], [2, 3]]


def test_the_gradients_that_are_ready_first_travel_first(graph, monkeypatch):
    monkeypatch.setenv("RANK_SIZE", "2")
    monkeypatch.setenv("RANK_ID", "0")
    monkeypatch.setattr(buckets, "_strategies", {})
    buckets.set_split_strategy_by_idx([0])
    rows, indices, first, last = tf.ones([1, 2]), tf.constant([0]), tf.ones(2), tf.ones(3)
    gradients.npu_allreduce([tf.IndexedSlices(rows, indices), first, last])
    operands = [op.inputs[0] for op in graph.get_operations() if is_collective(op.node_def)]
    sent = [operand.op.inputs[0] for operand in operands]
    assert sent == [last, first, rows]  # The indices travel with their rows.
