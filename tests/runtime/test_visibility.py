"""``ASCEND_RT_VISIBLE_DEVICES``, through each way of choosing a device."""

import pytest
import tensorflow.compat.v1 as tf
from hypothesis import given
from hypothesis import strategies as st

import acl
from npu_bridge import runtime
from npu_bridge.ge import settings as ge_settings
from npu_bridge.runtime.visibility import VISIBLE_VARIABLE, listed_devices
from tests.acl.calls import ok, start_afresh
from tests.support import device_session


@pytest.fixture
def see(monkeypatch):
    return lambda text: monkeypatch.setenv(VISIBLE_VARIABLE, text)


@pytest.fixture
def acl_process():
    start_afresh()
    ok(acl.init())
    yield
    start_afresh()


@given(
    st.lists(st.integers(0, 99), min_size=1),
    st.sampled_from([",", ", ", " ,"]),
    st.sampled_from(["", ",", "\r", ", \n"]),
)
def test_a_list_reads_as_people_write_it(numbers, comma, end):
    text = comma.join(map(str, numbers)) + end
    assert listed_devices({VISIBLE_VARIABLE: text}) == tuple(numbers)


def test_a_blank_list_hides_nothing(see):
    see(" ")
    assert list(runtime.visible_devices()) == list(range(8))


@pytest.mark.parametrize("text", ["-1", "0 1", "0,,1", ",", "all", "0-3", "1.0", "²", "8", "0,8"])
def test_a_bad_list_is_named(see, text):
    see(text)
    for use in (runtime.device_count, lambda: runtime.get_device(0)):
        with pytest.raises(runtime.ConfigurationError, match=f"^{VISIBLE_VARIABLE} must") as error:
            use()
        assert text in str(error.value)


def test_logical_numbers_start_at_0_and_stay_once_a_device_is_in_use(see):
    see("5,4")
    assert runtime.get_device(1).id == 1
    see("0")
    assert runtime.visible_devices() == (5, 4)
    assert (runtime.device_count(), runtime.physical_device_count()) == (2, 8)
    runtime.reset()
    assert runtime.device_count() == 1


def test_two_names_of_one_device_share_its_memory(see):
    see("3,6,3")
    with runtime.get_device(2).memory.reserve(100, "a buffer"):
        assert [runtime.get_device(n).memory.used for n in range(3)] == [100, 0, 100]


def test_a_session_refuses_a_physical_number(see, monkeypatch, graph):
    see("4,5")
    weights = tf.Variable(tf.ones(1000))
    monkeypatch.setenv("ASCEND_DEVICE_ID", "4")
    with pytest.raises(ValueError, match=f"ASCEND_DEVICE_ID .*0 to 1.*{VISIBLE_VARIABLE}=4,5"):
        device_session().run(weights.initializer)
    monkeypatch.setenv("ASCEND_DEVICE_ID", "1")
    with device_session() as session:
        session.run(weights.initializer)
        assert runtime.get_device(0).memory.used == 0 < runtime.get_device(1).memory.used


def test_acl_counts_and_names_the_visible_devices(see, acl_process):
    see("4,4")
    assert (ok(acl.rt.get_device_count()), acl.rt.set_device(4)) == (2, 107001)
    ok(acl.rt.set_device(1))
    assert ok(acl.rt.get_device()) == 1


def test_sharding_takes_logical_numbers(see):
    see("4,5")
    assert ge_settings.read_settings({ge_settings.DEVICE_LIST: "1,0"}).device_list == (1, 0)
    with pytest.raises(ValueError, match="from 0 to 1"):
        ge_settings.read_settings({ge_settings.DEVICE_LIST: "4,5"})
