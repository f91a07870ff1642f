import pytest

from npu_bridge.options import check_checkpoint_interval, job_variables


def test_one_device_by_default(monkeypatch):
    monkeypatch.setenv("RANK_SIZE", "")
    assert job_variables.rank_size() == 1
    check_checkpoint_interval(600)


@pytest.mark.parametrize("name", ["RANK_SIZE", "CM_WORKER_SIZE"])
def test_several_devices_cannot_save_by_the_clock(name, monkeypatch):
    monkeypatch.setenv(name, " 8\r")
    assert job_variables.rank_size() == 8
    check_checkpoint_interval(None)
    check_checkpoint_interval(0)
    with pytest.raises(ValueError, match=r"has 8.*different steps.*save_checkpoints_steps.*600"):
        check_checkpoint_interval(600)


@pytest.mark.parametrize("text", ["0", "-1", "8p", "2.0"])
def test_a_bad_size(text, monkeypatch):
    monkeypatch.setenv("RANK_SIZE", text)
    with pytest.raises(ValueError, match=f"RANK_SIZE must be an integer >= 1.*'{text}'"):
        job_variables.rank_size()


def test_the_two_variables_exclude_each_other(monkeypatch):
    monkeypatch.setenv("RANK_SIZE", "8")
    monkeypatch.setenv("CM_WORKER_SIZE", "8")
    with pytest.raises(ValueError, match="set only one"):
        job_variables.rank_size()


@pytest.mark.parametrize("text", ["{", "[]"])
def test_a_bad_tf_config(text, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(ValueError, match=r"TF_CONFIG .*JSON"):
        job_variables.has_cluster()
