import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npu_bridge import runtime


def test_there_are_eight_devices_of_32_gib():
    assert runtime.device_count() == 8
    assert runtime.get_device(7).memory.capacity == 32 * 2**30
    assert runtime.get_device(np.int64(7)) is runtime.get_device(7)


def test_the_environment_sets_the_machine_and_configure_wins(monkeypatch):
    monkeypatch.setenv("NPU_BRIDGE_DEVICE_COUNT", " 2\r")
    monkeypatch.setenv("NPU_BRIDGE_DEVICE_MEMORY", "512 mib")
    assert (runtime.device_count(), runtime.get_device(1).memory.capacity) == (2, 512 * 2**20)
    runtime.reset()
    runtime.configure(device_count=16, device_memory=1000)
    assert runtime.get_device(15).memory.capacity == 1000


def test_the_machine_is_fixed_once_a_device_is_in_use(monkeypatch):
    runtime.get_device(0)
    monkeypatch.setenv("NPU_BRIDGE_DEVICE_COUNT", "2")
    runtime.configure(device_count=8)
    with pytest.raises(runtime.ConfigurationError, match="from 8 to 4"):
        runtime.configure(device_count=4)
    assert runtime.device_count() == 8


@pytest.mark.parametrize("key", ["device_count", "device_memory"])
@pytest.mark.parametrize("value", [0, -1, True, 1.5, "many", "4 XB"])
def test_a_bad_setting_names_its_source(key, value, monkeypatch):
    with pytest.raises(runtime.ConfigurationError, match=f"{key} must be .*{value}"):
        runtime.configure(**{key: value})
    if value != 1.5:
        monkeypatch.setenv(f"NPU_BRIDGE_{key.upper()}", str(value))
        with pytest.raises(ValueError, match=f"NPU_BRIDGE_{key.upper()} must be .*{value}"):
            runtime.get_device(0)


def test_the_order_of_device_choice(monkeypatch):
    assert runtime.select_device_id(None) == 0
    monkeypatch.setenv("DEVICE_ID", "3")
    monkeypatch.setenv("ASCEND_DEVICE_ID", "")
    assert runtime.select_device_id(None) == 3
    monkeypatch.setenv("ASCEND_DEVICE_ID", " 5 ")
    assert runtime.select_device_id(None) == 5
    assert runtime.select_device_id(0) == 0


@pytest.mark.parametrize("bad", [8, -1, True, "npu0", 1.0])
def test_a_bad_device_id_names_its_source(bad, monkeypatch):
    with pytest.raises(runtime.InvalidDeviceError, match=f"device_id .* 0 to 7.*{bad}"):
        runtime.get_device(bad)
    with pytest.raises(ValueError, match=f"session_device_id .*{bad}"):
        runtime.select_device_id(bad)
    monkeypatch.setenv("ASCEND_DEVICE_ID", str(bad))
    with pytest.raises(ValueError, match=f"ASCEND_DEVICE_ID .*{bad}"):
        runtime.select_device_id(None)


@pytest.mark.parametrize(
    ("nbytes", "text"),
    [(0, "0 B"), (1000, "1000 B"), (1536, "1.5 KiB"), (2**20 - 1, "1 MiB"), (2**35, "32 GiB")],
)
def test_format_bytes(nbytes, text):
    assert runtime.format_bytes(nbytes) == text


@given(st.integers(0, 2**50))
def test_a_formatted_size_parses_back_to_within_its_rounding(nbytes):
    assert runtime.parse_bytes(runtime.format_bytes(nbytes)) == pytest.approx(nbytes, rel=0.006)


def test_runtime_and_options_do_not_import_tensorflow(run_python):
    run_python("""
        import sys
        import npu_bridge.options, npu_bridge.runtime
        assert "tensorflow" not in sys.modules
    """)
