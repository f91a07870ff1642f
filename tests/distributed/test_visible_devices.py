"""Ranks of a job whose processes see only some of the devices."""

import json
import sys

import pytest

from npu_bridge.distributed.ranks import stated_rank
from npu_bridge.launch.defaults import set_defaults
from npu_bridge.launch.ranks import run_ranks
from npu_bridge.runtime.visibility import VISIBLE_VARIABLE

CHIEF = {"CM_WORKER_SIZE": "2", "CM_CHIEF_IP": "chief", "CM_CHIEF_DEVICE": "0"}


@pytest.fixture
def table(tmp_path):
    devices = [{"device_id": "5", "rank_id": "0"}, {"device_id": "4", "rank_id": "1"}]
    path = tmp_path / "table.json"
    path.write_text(json.dumps({"server_list": [{"device": devices}]}))
    return {"RANK_TABLE_FILE": str(path), "RANK_SIZE": "2"}


def launched_rank(job, visible, device=""):
    variables = job | {VISIBLE_VARIABLE: visible, "ASCEND_DEVICE_ID": device}
    set_defaults(variables)
    return int(variables["RANK_ID"])


def test_a_table_has_the_machines_numbers(table):
    assert [launched_rank(table, "4,5", device) for device in "01"] == [1, 0]
    assert [launched_rank(table, visible) for visible in "45"] == [1, 0]


@pytest.mark.parametrize("job", [{"RANK_SIZE": "2"}, CHIEF])
def test_without_a_table_each_process_gets_its_own_rank(job):
    assert [launched_rank(job, "4,5", device) for device in "01"] == [0, 1]
    assert [launched_rank(job, visible) for visible in "01"] == [0, 1]


@pytest.mark.parametrize(
    ("visible", "device", "message"),
    [("4,5", "4", "from 0 to 1"), ("6,7", "1", "DEVICE_ID '7'"), ("4;5", "0", "commas")],
)
def test_a_device_that_gives_no_rank_is_explained(table, visible, device, message):
    with pytest.raises(ValueError, match=message) as error:
        stated_rank(table | {VISIBLE_VARIABLE: visible, "DEVICE_ID": device}, 2)
    assert VISIBLE_VARIABLE in str(error.value)


@pytest.mark.parametrize("visible", ["4", "4 5"])
def test_the_launcher_starts_no_rank_without_a_device_for_each(visible, tmp_path, capsys):
    assert run_ranks(["/bin/touch", str(tmp_path / "ran")], {VISIBLE_VARIABLE: visible}, 2) == 2
    assert f"{VISIBLE_VARIABLE} must be" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_ranks_that_are_started_apart_with_a_device_each_meet(start, rank_script):
    script = rank_script("print(total(1))")
    job = {"RANK_SIZE": 2, "HCCL_CONNECT_TIMEOUT": 60}
    # Each has a shell of its own, and no variable of that shell's tells the rank.
    command = 'RANK_ID=${0#r} ASCEND_RT_VISIBLE_DEVICES=${1#d} "$2" "$3" & wait'
    ranks = [
        start("bash", "-c", command, f"r{rank}", f"d{rank + 4}", sys.executable, script, **job)
        for rank in (0, 1)
    ]
    assert [rank.communicate(timeout=100)[0] for rank in ranks] == ["2.0\n"] * 2
