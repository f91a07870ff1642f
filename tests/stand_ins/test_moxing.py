import subprocess
import sys

import pytest

from npu_bridge.stand_ins.moxing import file


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_BRIDGE_OBS_ROOT", str(tmp_path / "obs"))
    (tmp_path / "obs").mkdir()
    file.write("obs://b/data/sub/x.txt", "é")
    return tmp_path / "obs"


def test_both_schemes_name_one_file(root):
    file.append("s3://b/data/sub/x.txt", b"!")
    assert file.read("OBS://b/data/sub/x.txt") == (root / "b/data/sub/x.txt").read_text() == "é!"
    assert file.get_size("obs://b", recursive=True) == 3
    assert file.list_directory("obs://b/data/", recursive=True) == ["sub", "sub/x.txt"]
    assert file.glob("s3://b/*/*/*.txt") == ["s3://b/data/sub/x.txt"]
    assert list(file.walk("obs://b/data"))[1] == ("obs://b/data/sub", [], ["x.txt"])


def test_a_folder_goes_down_and_up_and_keeps_what_was_there(root, tmp_path):
    file.copy_parallel("obs://b/data", tmp_path / "cache")
    file.write("obs://b/out/old", "")
    file.copy_parallel(src_url=str(tmp_path / "cache"), dst_url="obs://b/out")
    file.copy_parallel("obs://b/out", "s3://b/out")
    assert file.list_directory("obs://b/out", True) == ["old", "sub", "sub/x.txt"]
    assert file.read("obs://b/out/sub/x.txt") == "é"
    with pytest.raises(OSError, match="not empty"):
        file.remove("obs://b/out")
    file.remove("obs://b/out", recursive=True)
    assert not file.exists("obs://b/out")
    with pytest.raises(FileNotFoundError):
        file.copy_parallel("obs://b/absent", tmp_path / "never")


@pytest.mark.parametrize("url", ["obs://../x", "obs://b/../../x", "obs://", "obs://b/link/x"])
def test_no_path_leaves_the_folder(root, tmp_path, url):
    (root / "b/link").symlink_to(tmp_path)
    for call in (
        lambda: file.write(url, ""),
        lambda: file.remove(url, True),
        lambda: file.read(url),
    ):
        with pytest.raises(ValueError, match="url must be a bucket"):
            call()
    assert [path.name for path in tmp_path.iterdir()] == ["obs"]


def test_a_copy_does_not_follow_a_link_out_of_the_folder(root, tmp_path):
    file.make_dirs("obs://b/out")
    (root / "b/out/sub").symlink_to(tmp_path)
    with pytest.raises(ValueError, match="url must be"):
        file.copy_parallel("obs://b/data", "obs://b/out")
    assert not (tmp_path / "x.txt").exists()


def test_without_the_folder_the_error_names_its_variable():
    with pytest.raises(ValueError, match=r"NPU_BRIDGE_OBS_ROOT must be .*obs://b"):
        file.exists("obs://b")


def test_the_launcher_gives_it_without_tensorflow_and_yields_to_the_real_one(root, tmp_path):
    script = """
import os, sys, moxing.tensorflow as mox
mox.file.shift("os", "mox")
open("obs://b/new/y", "w").close()
print(os.listdir("obs://b/new"), os.path.isdir("s3://b"), "tensorflow" in sys.modules)
"""
    run = [sys.executable, "-m", "npu_bridge", "run", "-c"]
    assert subprocess.check_output([*run, script], text=True) == "['y'] True False\n"
    (tmp_path / "moxing.py").write_text("print('real')")
    assert subprocess.check_output([*run, "import moxing"], cwd=tmp_path) == b"real\n"
