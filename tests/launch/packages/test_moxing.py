import os
import pickle
import resource
import signal
import subprocess
import sys

import pytest

from npu_bridge.launch.packages.moxing import file


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_BRIDGE_OBS_ROOT", str(tmp_path / "obs"))
    (tmp_path / "obs").mkdir()
    file.write("obs://b/data/sub/x.txt", "é")
    return tmp_path / "obs"


X = "obs://b/data/sub/x.txt"


def tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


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
    file.remove("obs://b/out", recursive=True)
    assert not file.exists("obs://b/out")
    with pytest.raises(FileNotFoundError):
        file.copy_parallel("obs://b/absent", tmp_path / "never")


@pytest.mark.parametrize(
    "url", ["obs://../x", "obs://b/../c", "obs://b/data/..", "obs://", "obs:///b", "obs://b/link/x"]
)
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


def test_an_empty_path_names_nothing(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = tree(tmp_path)
    assert not (file.exists("") or file.is_directory("") or file.glob("") or list(file.walk("")))
    calls = [(file.remove, "", True), (file.write, "", "a"), (file.append, "", "a")]
    for function in (file.stat, file.get_size, file.list_directory, file.make_dirs, file.mk_dir):
        calls.append((function, ""))
    for function in (file.copy, file.copy_parallel, file.rename):
        calls += [(function, "", "obs://b/out"), (function, X, "")]
    for function, *arguments in [*calls, (file.copy_parallel, "obs://b/data", "")]:
        with pytest.raises(FileNotFoundError, match="An empty path"):
            function(*arguments)
    assert tree(tmp_path) == before


def test_a_mangled_or_foreign_scheme_is_no_local_folder(root):
    for url in (os.path.normpath(X), "hdfs://b/x"):
        with pytest.raises(ValueError, match="start with obs://"):
            file.exists(url)


def test_a_final_slash_names_a_folder(root):
    assert not file.exists(X + "/")
    for url in (X + "/", "obs://b/new/", "obs://bucket", "obs://b/data"):
        with pytest.raises(IsADirectoryError):
            file.write(url, "")
    file.copy(X, "obs://b/copied/")
    file.rename(X, "obs://b/moved/")
    assert tree(root) == {"b/copied/x.txt": "é", "b/moved/x.txt": "é"}


def test_remove_takes_only_what_is_named(root, tmp_path):
    (tmp_path / "link").symlink_to(root / "b")
    for url in (X + "/", f"{root}/b/data/sub/x.txt/", "obs://b/absent", f"{tmp_path}/link/"):
        file.remove(url, recursive=True)
    file.remove("obs://b/data")
    assert tree(tmp_path) == {"obs/b/data/sub/x.txt": "é"}
    assert not (tmp_path / "link").exists()
    file.remove(X)
    assert tree(root) == {}


def test_rename_merges_folders_and_never_nests_or_loses(root):
    file.write("obs://b/out/old", "old")
    file.rename("obs://b/data", "s3://b/data/")
    with pytest.raises(ValueError, match="outside src_url"):
        file.rename("obs://b/data", "obs://b/data/sub/in")
    with pytest.raises(IsADirectoryError):
        file.rename(X, "obs://b/out")
    with pytest.raises(NotADirectoryError):
        file.rename("obs://b/data", "obs://b/out/old")
    file.rename("obs://b/data", "obs://b/out")
    assert tree(root) == {"b/out/old": "old", "b/out/sub/x.txt": "é"}
    file.rename("obs://b/out/sub", "obs://b/out")
    file.rename("obs://b/out/x.txt", "obs://b/out/old")
    assert tree(root) == {"b/out/old": "é"}


def test_a_copy_never_changes_its_source(root):
    for _ in range(2):
        file.copy_parallel("obs://b/data", "obs://b/data/backup")
    assert set(tree(root / "b/data")) == {"sub/x.txt", "backup/sub/x.txt"}
    file.write("obs://b/data/sub/sub/x.txt", "other")
    for move in (file.copy_parallel, file.rename):
        with pytest.raises(ValueError, match="no copy lands in src_url"):
            move("obs://b/data/sub", "obs://b/data")
    assert file.read(X) == "é"


def in_a_block(mode, content):
    with file.File(X, mode) as opened:
        opened.write(content)


def by_hand(content):
    opened = file.File(X, "wb")
    try:
        opened.write(content)
    finally:
        opened.close()


@pytest.mark.parametrize(
    "store",
    [
        lambda new: file.write(X, new.read_bytes()),
        lambda new: file.append(X, new.read_bytes()),
        lambda new: file.copy(new, X),
        lambda new: file.copy_parallel(new.parent, "obs://b/data/sub"),
        lambda new: by_hand(new.read_bytes()),
        *(lambda new, m=m: in_a_block(m, new.read_bytes()) for m in ("wb", "ab", "r+b")),
    ],
)
def test_a_write_that_fails_leaves_the_old_object(root, tmp_path, store):
    (tmp_path / "new").mkdir()
    with (tmp_path / "new/x.txt").open("wb") as new:
        new.truncate(2**24 + 2**16)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            store(tmp_path / "new/x.txt")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert tree(root) == {"b/data/sub/x.txt": "é"}


def test_an_open_object_changes_when_it_is_closed(root):
    with pytest.raises(KeyError), file.File(X, "w") as opened:
        opened.write("half")
        raise KeyError
    with file.File(X, "wb") as opened:
        pickle.dump([1], opened)
        assert opened.size() == len(pickle.dumps([1]))
        assert (file.read(X), file.list_directory("obs://b/data/sub")) == ("é", ["x.txt"])
    assert pickle.load(file.File(X, "rb")) == [1]
    file.File(X, "w").writelines(["a\n", "b"])  # Never closed.
    assert list(file.File(X)) == ["a\n", "b"]


def test_folders_are_listed_measured_and_made(root):
    assert file.list_directory("obs://b", True, skip_dir=True) == ["data/sub/x.txt"]
    folders = file.list_directory("obs://b", True, skip_file=True, remove_sep=False)
    assert folders == ["data/", "data/sub/"]
    assert [(entry.name, entry.is_dir()) for entry in file.scan_dir("obs://b")] == [("data", True)]
    assert file.glob("obs://b") == ["obs://b"]
    assert (file.get_size("obs://b"), file.get_size(root / "b")) == (0, 2)
    with pytest.raises(file.MoxFileNotExistsException):
        file.mk_dir("obs://b/absent/new")


def test_shift_covers_its_table(root, tmp_path):
    script = """
import glob, os, shutil
from moxing.framework import file
file.shift("os", "mox")
shutil.copytree("obs://b/data", "down")
open("down/skip.log", "w").close()
shutil.copytree(src="down", dst="obs://b/up", ignore=shutil.ignore_patterns("*.log"))
shutil.rmtree("obs://b/data", ignore_errors=True)
os.makedirs("obs://b/up/sub")
os.mkdir(path="obs://b/new")
shutil.copyfile("obs://b/up/sub/x.txt", "obs://b/new/a")
assert shutil.copy("obs://b/new/a", "obs://b/up") == "obs://b/up/a"
os.rename("obs://b/new/a", "obs://b/new/b")
shutil.move("obs://b/new/b", "obs://b/up")
os.remove("obs://b/up/a")
assert glob.glob("obs://b/up/b*") == ["obs://b/up/b"] and os.path.exists("obs://b/up/b")
assert os.path.getsize("obs://b/up/b") == os.stat("obs://b/up/b").st_size == 2
assert [entry.name for entry in os.scandir("obs://b/up/sub")] == ["x.txt"]
assert next(os.walk("obs://b/up")) == ("obs://b/up", ["sub"], ["b"])
os.symlink("skip.log", "down/link")
shutil.copytree("down", "local", symlinks=True)
log = open("obs://b/log", "w")
print("left open", file=log)
"""
    subprocess.check_call([sys.executable, "-m", "npu_bridge", "run", "-c", script], cwd=tmp_path)
    assert tree(root) == {"b/up/sub/x.txt": "é", "b/up/b": "é", "b/log": "left open\n"}
