import numpy as np
import pytest

from npu_bridge import inference as lite
from npu_bridge import runtime
from npu_bridge.inference.layout import lay_out
from npu_bridge.inference.topology import Topology, read_topology


def layout(cores, workers=0, nodes=None, **cpu):
    topology = Topology(nodes or [list(range(cores))], cores)
    return lay_out(lite.Context(**cpu).cpu, workers, topology)


@pytest.mark.parametrize(
    ("cores", "asked", "threads", "workers"),
    [(1, 0, 1, 1), (2, 0, 1, 2), (16, 0, 8, 2), (64, 0, 8, 8), (16, 4, 4, 4), (4, 20, 1, 20)],
)
def test_automatic_sizes(cores, asked, threads, workers):
    assert layout(cores, asked) == (threads, [()] * workers)


def test_binding(warnings_logged):
    bound = {"thread_num": 2, "thread_affinity_mode": 1}
    assert layout(4, 3, **bound).cores == [(0, 1), (2, 3), (0, 1)]
    numa = [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert layout(8, 3, numa, **bound).cores == [(0, 1), (4, 5), (2, 3)]
    assert layout(8, 2, thread_affinity_core_list=[7, 1, 4, 2], **bound).cores == [(7, 1), (4, 2)]
    with pytest.raises(ValueError, match="NUMA"):
        layout(8, 5, numa, **bound)
    assert layout(2, thread_num=11).threads == 10
    assert lay_out(lite.Context(**bound).cpu, 1, Topology([[0, 1]], 2, False)).cores == [()]
    assert len(warnings_logged) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"workers": 21}, "workers_num must be at most 20"),
        ({"thread_affinity_mode": 2}, "thread_affinity_mode"),
        ({"thread_affinity_mode": 1, "thread_num": 5}, "thread_num must be at most 4"),
        ({"workers": 2, "thread_num": 1, "thread_affinity_core_list": [0]}, "2 workers x 1"),
        ({"workers": 1, "thread_num": 1, "thread_affinity_core_list": [4]}, r"Received: \[4\]"),
    ],
)
def test_layouts_that_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        layout(4, **settings)


def test_physical_and_big_cores_come_first(tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1, 2, 3, 4})
    cores = [("0-1", 1, 0), ("0-1", 1, 0), ("2-3", 2, 0), ("2-3", 2, 0), ("4", 1, 1)]
    files = {"fs/cgroup/cpu.max": "250000 100000\n"}
    for core, (siblings, speed, node) in enumerate(cores):
        folder = f"devices/system/cpu/cpu{core}"
        files[f"{folder}/topology/thread_siblings_list"] = siblings
        files[f"{folder}/cpufreq/cpuinfo_max_freq"] = str(speed)
        files[f"{folder}/node{node}"] = ""
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read_topology(tmp_path) == Topology([[2, 0, 3, 1], [4]], 3)
    assert read_topology(tmp_path / "absent") == Topology([[0, 1, 2, 3, 4]], 5)


@pytest.mark.parametrize(
    ("group", "name", "value", "error"),
    [
        (None, "target", "cpu", TypeError),
        (None, "target", ["npu"], ValueError),
        ("cpu", "thread_num", -1, ValueError),
        ("cpu", "thread_num", 1.0, TypeError),
        ("cpu", "threads_num", 1, AttributeError),
        ("cpu", "precision_mode", "enforce_fp16", ValueError),
        ("gpu", "rank_id", 1, AttributeError),
        ("parallel", "device_ids", [0, -1], ValueError),
        ("parallel", "config_path", "absent.ini", ValueError),
        ("parallel", "config_info", {"weight": {"weight_path": 1}}, TypeError),
        ("parallel", "max_batch_size", 0, ValueError),
        ("parallel", "batch_timeout_ms", float("nan"), ValueError),
    ],
)
def test_bad_settings_are_refused_by_name(group, name, value, error):
    context = lite.Context()
    with pytest.raises(error, match=name):
        setattr(getattr(context, group) if group else context, name, value)


def test_a_runner_config_starts_from_its_context():
    context = lite.Context()
    context.parallel.workers_num, context.parallel.max_batch_size = 2, 4
    config = lite.RunnerConfig(context, 3, {"model_file": {"mindir_path": "m"}})
    assert (config.workers_num, config.max_batch_size, context.parallel.workers_num) == (3, 4, 2)
    assert config.config_info == "model_file: mindir_path m\n"
    assert context.parallel.config_info == ""
    with pytest.raises(TypeError, match="Did you mean 'max_batch_size'"):
        lite.RunnerConfig(max_batchsize=4)


def test_the_config_file_is_read_as_people_save_it(start, tmp_path, warnings_logged):
    path = tmp_path / "runner.ini"
    path.write_bytes(" [Model_Flie ] \r\n mindir_path = 100%\r\n".encode("utf-8-sig"))
    start(config_path=path)
    assert "Did you mean 'model_file'" in warnings_logged[0]
    path.write_text("no section\n")
    with pytest.raises(lite.LoadError, match="INI"):
        start(config_path=path)


def test_a_tensor_takes_either_byte_order():
    swapped = np.array([1, 2], ">f4")
    made, filled = lite.Tensor(swapped, dtype=lite.DataType.FLOAT32), lite.Tensor(shape=[2])
    filled.set_data_from_numpy(swapped)
    for tensor in (made, filled):
        assert tensor.get_data_to_numpy().tobytes() == np.float32([1, 2]).tobytes()


def test_a_tensor_takes_data_of_its_type_and_size():
    tensor = lite.Tensor()
    assert (tensor.dtype, tensor.shape, tensor.format) == (lite.DataType(43), [], lite.Format(0))
    assert (tensor.element_num, tensor.data_size, tensor.device) == (1, 4, "cpu")
    tensor.dtype, tensor.shape = lite.DataType.INT16, (2, 3)
    source = np.arange(6, dtype=np.int16)
    tensor.set_data_from_numpy(source)
    source[:] = tensor.get_data_to_numpy()[:] = 9
    for bad, error in [(source[:5], RuntimeError), (source / 2, RuntimeError), ([1], TypeError)]:
        with pytest.raises(error):
            tensor.set_data_from_numpy(bad)
    tensor.set_shape([3, 2])
    assert lite.Tensor(tensor).get_data_to_numpy().tolist() == [[0, 1], [2, 3], [4, 5]]
    for contradiction in ({"shape": [6]}, {"dtype": lite.DataType.INT8}):
        with pytest.raises(TypeError):
            lite.Tensor(tensor, **contradiction)


def test_a_tensor_on_a_device_is_charged_to_it():
    memory = runtime.get_device(4).memory
    before = memory.used
    tensor = lite.Tensor(np.zeros(100, np.uint8), device="ascend:4")
    tensor.set_data_from_numpy(np.ones(100, np.uint8))
    assert (tensor.device, memory.used - before) == ("ascend:4", 100)
    del tensor
    assert memory.used == before
