import os
import re
import subprocess
import sys

import pytest

from npu_bridge import cli, runtime
from npu_bridge.runtime.chips import CHIPS


@pytest.fixture
def npu_smi(capsys):
    def run(*arguments):
        assert cli.main(["npu-smi", *arguments]) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("chip", CHIPS, ids=lambda chip: chip.name)
def test_the_table_gives_each_chips_name_and_memory(npu_smi, chip):
    runtime.configure(soc=chip.name, device_count=3)
    *table, note = npu_smi("info").splitlines()
    assert f"Ascend{table[6].split()[2]}" == chip.name
    sizes = re.findall(r" 0 +/ ([1-9]\d*) ", "\n".join(table))
    assert sizes == [str(chip.memory // 2**20)] * 3
    assert len(set(map(len, table))) == 1
    assert "emulated" in note


def test_every_form_lists_the_whole_machine(npu_smi, monkeypatch):
    monkeypatch.setenv("NPU_BRIDGE_DEVICE_COUNT", "3")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "2")
    assert re.findall(r"^\| (\d+) +910 ", npu_smi("info"), re.M) == ["0", "1", "2"]
    assert re.findall(r"NPU ID +: (\d+)", npu_smi("info", "-l")) == ["0", "1", "2"]
    assert re.findall(r"(\d+) +Ascend 910$", npu_smi("info", "-m"), re.M) == ["0", "1", "2"]


@pytest.mark.parametrize("arguments", [[], ["set", "-t", "reset"], ["info", "-t", "temp"]])
def test_what_needs_hardware_is_refused(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["npu-smi", *arguments])
    assert capsys.readouterr().out == ""


def test_a_bad_setting_prints_no_half_table(monkeypatch, capsys):
    monkeypatch.setenv("NPU_BRIDGE_DEVICE_COUNT", "many")
    assert cli.main(["npu-smi", "info"]) == 1
    printed = capsys.readouterr()
    assert (printed.out, "NPU_BRIDGE_DEVICE_COUNT must be" in printed.err) == ("", True)


def test_a_launched_shell_has_it_and_it_loads_no_tensorflow(tmp_path):
    variables = {"XDG_CACHE_HOME": str(tmp_path), "NPU_BRIDGE_SOC": "Ascend310P3"}
    command = "PYTHONPROFILEIMPORTTIME=1 npu-smi info | awk 'NR == 7 { print $3 }'"
    done = subprocess.run(
        [sys.executable, "-m", "npu_bridge", "run", "sh", "-c", command],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert done.stdout == "310P3\n"
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "npu_bridge.runtime" in imported
    assert not imported & {"tensorflow", "numpy"}
