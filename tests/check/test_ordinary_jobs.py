"""What an ordinary job does works under each guard, and leaves nothing behind."""

import os
import uuid
from pathlib import Path

import pytest


@pytest.fixture
def job(command, tmp_path, contents):
    """Runs a shell script, which must reach its end and change nothing in its folder."""

    def run(script, *arguments, **settings):
        (tmp_path / "job.sh").write_text(f"set -ex\n{script}\necho end-$((6 * 7))\n")
        before = contents(tmp_path)
        done = command("--time-limit", 100, "bash", "job.sh", *arguments, **settings)
        assert contents(tmp_path) == before
        assert done.stderr is None or "end-42" in done.stderr, done.stderr

    return run


@pytest.fixture
def shared_file():
    """A file of the user's in /dev/shm."""
    path = Path("/dev/shm", str(uuid.uuid4()))
    path.write_text("mine")
    yield path
    path.unlink()


WORKERS = """
import multiprocessing, sys
from multiprocessing import shared_memory

if __name__ == "__main__":
    for method in ("fork", "forkserver"):
        context = multiprocessing.get_context(method)
        with context.Pool(2) as pool, context.Manager() as manager:
            assert pool.map(abs, manager.list([-1, -2])) == [1, 2]
    assert list(multiprocessing.Array("i", [3])) == [3]
    first = shared_memory.SharedMemory(sys.argv[1], create=True, size=8)
    second = shared_memory.SharedMemory(sys.argv[1])
    first.buf[0] = 7
    assert second.buf[0] == 7
    first.unlink()
"""


def test_multiprocessing_works_beside_the_users_shared_memory(job, tmp_path, shared_file):
    (tmp_path / "workers.py").write_text(WORKERS)
    name = uuid.uuid4()
    job(f"""
        python workers.py {name}
        test $(cat {shared_file}) = mine
        echo changed > {shared_file} || true
        touch /dev/shm/{name}-left; mv /dev/shm/{name}-left {shared_file} || true
        rm {shared_file} || true
    """)
    assert shared_file.read_text() == "mine"
    assert not list(Path("/dev/shm").glob(f"{name}*"))


def test_a_fixed_path_in_tmp_can_be_used(job):
    path = f"/tmp/{uuid.uuid4()}"
    job(f"""
        mkdir -p {path}/model; cd {path}
        echo 1 > model/draft; mv model/draft model/saved; ln -s model/saved latest
        test $(cat latest) = 1
        mkfifo pipe; echo 2 > pipe & test $(cat pipe) = 2
        echo true > tool; chmod +x tool; ./tool; chmod 500 model
        (echo 3 >> /dev/stdout) > {path}.log; test $(cat {path}.log) = 3
    """)
    assert not list(Path("/").glob(f"{path[1:]}*"))


def test_modes_and_times_can_be_set(job, tmp_path):
    (tmp_path / "tool").write_text("#!/bin/sh\n")
    job("""
        chmod +x tool; ./tool
        touch -d @1000 tool; cp -p tool copy; test $(stat -c %Y copy) = 1000; ./copy
        python -c 'import pathlib; pathlib.Path("done").touch()'; test -f done
        if chmod +x missing; then false; fi
        tar cf all.tar tool; mkdir out; tar xf all.tar -C out; out/tool
    """)


def test_the_standard_streams_can_be_opened_by_name(job, tmp_path_factory):
    log = tmp_path_factory.mktemp("logs") / "log"
    log.write_text("earlier\n")
    with log.open("a") as file:
        job(
            """
            set +x
            echo 1 > /dev/stderr; echo 2 >> /dev/stdout; echo 3 | tee /dev/fd/2 > /dev/null
            cat <(echo 4) > /proc/self/fd/1; cat /dev/stdin; echo 500 > /proc/self/oom_score_adj
            """,
            stderr=file,
            input="5\n",
        )
    lines = [line for line in log.read_text().splitlines() if not line.startswith(("+", "npu-"))]
    assert lines == ["earlier", *"12345", "end-42"]


@pytest.mark.parametrize("is_inside", [True, False])
def test_the_folders_in_the_environment_can_be_written(
    job, guard, is_inside, tmp_path, tmp_path_factory, monkeypatch, contents
):
    top = tmp_path if is_inside else tmp_path_factory.mktemp("elsewhere")
    (tmp_path / "workers.py").write_text(WORKERS)
    if is_inside:  # The launcher's cache would be there too.
        monkeypatch.delenv("XDG_CACHE_HOME")
    for name in ("HOME", "TMPDIR", "OUTPUT_DIR"):
        (top / name / ".state").mkdir(parents=True)
        (top / name / ".state" / "file").write_text("1")
        monkeypatch.setenv(name, str(top / name))
    before = contents(top)
    job(f"""
        for folder in ~ $TMPDIR $OUTPUT_DIR; do
            printf 2 >> $folder/.state/file; test $(cat $folder/.state/file) = 12
            mkdir -p $folder/.state/new/folder
        done
        {"test $(cat HOME/.state/file) = 12" * is_inside}
        test {guard} = overlay || python workers.py {uuid.uuid4()}  # The copy's paths are long.
    """)
    if not is_inside:  # The check's own folder was there, so TMPDIR has another time.
        assert contents(top) | {top / "TMPDIR": None} == before | {top / "TMPDIR": None}


def test_large_files_and_folders_behind_links_can_be_changed(
    job, tmp_path, tmp_path_factory, contents
):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "log").write_text("1")
    (tmp_path / "out").symlink_to(outside)
    (tmp_path / "up").symlink_to(os.path.relpath(outside, tmp_path))
    with (tmp_path / "large").open("wb") as file:
        file.truncate(2**24)
    before = contents(outside)
    job("""
        mv large moved; printf x >> moved; test $(stat -Lc %s moved) = $((2 ** 24 + 1))
        printf 2 >> out/log; test $(cat up/log) = 12
        cd up; mkdir new; rm log
    """)
    assert contents(outside) == before
