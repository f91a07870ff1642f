import itertools
import json

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npu_bridge.ge.planning.cuts import find_cuts
from npu_bridge.ge.planning.request import read_request
from npu_bridge.ge.planning.units import Units
from tests.ge.support import parallel


@pytest.fixture
def sizes(tmp_path):
    def read(content, devices=()):
        path = tmp_path / "options.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return [layout[2:] for layout in read_request(str(path), devices).layouts]

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_option_file_is_read_as_people_save_it(sizes, encoding, warnings_logged):
    text = """{\r\n // Two of each.\r
      " Tensor_Parallel_Option ": {"IS_ENABLED": "True", "tensor_parallel_size": " 2",},\r
      "data_parallel_option": {"data_parallel_size": 2.0, "is_auto": null},\r
      "pipeline_parallel_option": {"is_enabled": 0, "pipe_stage_num": 4},\r
      "global_batch_size": -1, "opt_level": "O1", "auto_deplo": true}"""
    assert sizes(text.encode(encoding)) == [(1, 2, 2)]
    assert sorted("Did you mean 'auto_deploy'" in line for line in warnings_logged) == [False, True]


def test_automatic_sizes_factor_the_number_of_devices(sizes):
    assert sizes(parallel(2, "auto", "auto")) == [(2, 1, 4), (2, 2, 2), (2, 4, 1)]
    assert sizes(parallel(ranks="auto"), (3, 4, 5)) == [(1, 1, 3)]
    engine = {"engine_parallel_option": {"is_enabled": True, "is_auto": True}}
    assert len(sizes(engine)) == 10
    assert sizes(parallel(replicas=4, **engine)) == [(1, 4, 2), (2, 4, 1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "must be an object"),
        ({}, "must be enabled"),
        ({"data_parallel_option": 2}, "data_parallel_option must be an object"),
        ({"data_parallel_option": {"data_paralel_size": 2}}, "needs data_parallel_size"),
        ({"is_auto": "perhaps"}, "is_auto must be True or False"),
        (parallel(ranks=0), "tensor_parallel_size must be .* Received: 0"),
        (parallel(ranks=True), "tensor_parallel_size must be"),
        (parallel(ranks=2.5), "tensor_parallel_size must be"),
        (parallel(stages=2, virtual=10**6), "from 1 to 256"),
        (parallel(ranks=2), "modelDeployDevicelist has 4 devices"),
        (b"[" * 1000, "Nesting"),
    ],
)
def test_a_bad_option_file_names_itself_and_the_fault(sizes, content, message):
    with pytest.raises(ValueError, match=f"options.json.*{message}"):
        sizes(content, (0, 1, 2, 3))


def units_of(cost, weight=None, traffic=None):
    arrays = (cost, weight or [0] * len(cost), traffic or [0] * (len(cost) + 1))
    return Units([[]] * len(cost), *(np.array(values, float) for values in arrays))


@given(st.lists(st.tuples(*[st.integers(0, 50)] * 3), min_size=1, max_size=9), st.data())
def test_no_cuts_are_much_more_even(rows, data):
    cost, weight, traffic = map(list, zip(*rows, strict=True))
    units, count = units_of(cost, weight, [*traffic, 0]), data.draw(st.integers(1, len(rows)))

    def heaviest(values, cuts):
        return max(sum(values[start:stop]) for start, stop in itertools.pairwise(cuts))

    inner = itertools.combinations(range(1, len(rows)), count - 1)
    possible = [[0, *cuts, len(rows)] for cuts in inner]
    cuts = find_cuts(units, count)
    assert cuts in possible
    best = min(heaviest(cost, other) for other in possible)
    assert heaviest(cost, cuts) <= max(best, 1.15 * sum(cost) / count)
    lightest = min(heaviest(weight, other) for other in possible)
    assert heaviest(weight, find_cuts(units, count, 0)) == lightest


def test_among_even_cuts_weights_and_then_traffic_decide():
    cost = [50, 1, 1, 1, 50]
    assert find_cuts(units_of(cost, traffic=[0, 9, 9, 9, 1, 0]), 2) == [0, 4, 5]
    assert find_cuts(units_of(cost, [4, 4, 4, 4, 0], [0, 9, 9, 9, 1, 0]), 2) == [0, 2, 5]


@given(st.lists(st.lists(st.integers(0, 6), max_size=3), min_size=7, max_size=7))
def test_components_are_the_cycles_and_follow_what_they_lead_to(successors):
    """`Structure` relies on this order, which networkx has and does not promise."""
    reach = np.eye(7, dtype=int)
    for vertex, others in enumerate(successors):
        reach[vertex, others] = 1
    reach = np.linalg.matrix_power(reach, 7) > 0
    graph = nx.from_dict_of_lists(dict(enumerate(successors)), nx.DiGraph)
    components = list(nx.strongly_connected_components(graph))
    position = {vertex: index for index, members in enumerate(components) for vertex in members}
    assert sum(map(len, components)) == 7
    for a, b in itertools.product(range(7), repeat=2):
        assert (position[a] == position[b]) == (reach[a, b] and reach[b, a])
        assert not reach[a, b] or position[a] >= position[b]
