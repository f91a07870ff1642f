import pytest
from hypothesis import given
from hypothesis import strategies as st

from npu_bridge.launch.defaults import set_defaults

DEFAULTS = {
    "ASCEND_DEVICE_ID": "0",
    "DEVICE_ID": "0",
    "DEVICE_INDEX": "0",
    "JOB_ID": "10086",
    "RANK_ID": "0",
    "RANK_INDEX": "0",
    "RANK_SIZE": "1",
}


def completed(environment):
    environment = dict(environment)
    set_defaults(environment)
    return environment


@pytest.mark.parametrize(
    ("exported", "derived"),
    [
        ({}, {}),
        ({"DEVICE_ID": "3"}, {"ASCEND_DEVICE_ID": "3"}),
        ({"ASCEND_DEVICE_ID": "5"}, {"DEVICE_ID": "5"}),
        ({"RANK_SIZE": "8", "RANK_ID": "2"}, {"DEVICE_INDEX": "2"}),
        ({"RANK_SIZE": "8", "DEVICE_INDEX": "2"}, {"RANK_ID": "2"}),
        ({"DEVICE_INDEX": "2"}, {}),
        ({"RANK_ID": "npu8p"}, {}),
        ({"RANK_SIZE": " "}, {"RANK_SIZE": "1"}),
        ({"CM_WORKER_SIZE": "2"}, {"RANK_SIZE": None}),
        *(
            (
                {size: "8", "DEVICE_ID": "3"},
                {"ASCEND_DEVICE_ID": "3", "RANK_ID": "3", "DEVICE_INDEX": "3", "RANK_SIZE": stated},
            )
            for size, stated in (("CM_WORKER_SIZE", None), ("RANK_SIZE", "8"))
        ),
    ],
)
@pytest.mark.parametrize("before", [{}, completed({})], ids=["by the user", "by a shell script"])
def test_defaults_agree_with_what_is_exported(before, exported, derived):
    environment = completed(before | exported)
    expected = DEFAULTS | exported | derived
    assert {name: environment.get(name) for name in expected} == expected


@given(st.dictionaries(st.sampled_from(sorted(DEFAULTS)), st.sampled_from(["0", "1", "7", "pod"])))
def test_what_is_set_stays_however_deep_the_children_go(exported):
    environment = completed(exported)
    assert exported.items() <= environment.items()
    assert completed(environment) == environment
