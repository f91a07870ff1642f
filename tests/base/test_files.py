import errno
import os
import stat

import pytest

from npu_bridge.base import files


def test_a_full_disk_names_the_file_and_leaves_the_earlier_one(run_python, tmp_path):
    (tmp_path / "report").write_text("earlier")
    done = run_python("""
        import resource
        from npu_bridge.base import files

        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        try:
            files.write_text("report", "x" * 2000)
        except OSError as error:
            print(error.errno, error.filename)
    """)
    assert done.stdout == f"{errno.EFBIG} report\n"
    assert sorted(os.listdir(tmp_path)) == ["report", "script.py"]
    assert (tmp_path / "report").read_text() == "earlier"


def test_a_file_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda _: seen.append((tmp_path / "a").exists()))
    files.write_text(tmp_path / "a", "text")
    assert seen == [False, True]


def test_a_link_and_a_mode_stay(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    files.write_text(tmp_path / "link", "new")
    assert (tmp_path / "real").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600


def test_two_writers_of_one_file_do_not_mix(tmp_path):
    with files.atomic_file(tmp_path / "a") as first:
        first.write(b"first")
        files.write_bytes(tmp_path / "a", b"the second")
    assert (tmp_path / "a").read_bytes() == b"first"
    with pytest.raises(FileNotFoundError, match="missing/a"):
        files.write_bytes(tmp_path / "missing" / "a", b"")
