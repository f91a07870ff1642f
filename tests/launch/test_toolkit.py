"""The toolkit folder, and the C++ examples that are built with it."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tensorflow.compat.v1 as tf

from npu_bridge import cli
from npu_bridge.acl_c import build
from npu_bridge.launch import toolkit

ODD_NAME = """it's a "$(false)" folder"""
PROGRAM = '#include "acl/acl.h"\nint main() { return aclInit(nullptr) || aclFinalize(); }\n'
LAUNCH = [sys.executable, "-m", "npu_bridge", "run"]
needs_cmake = pytest.mark.skipif(
    not (os.getenv("CI") or shutil.which("cmake")), reason="cmake is not installed"
)


def run(*command, env=None):
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("main.cpp").write_text(PROGRAM)


@pytest.fixture
def builds(monkeypatch):
    """Stands in for the compiler, and lists its runs. It fails if there is no `cc`."""
    runs = []

    def write_libraries(folder):
        runs.append(folder)
        if not shutil.which("cc"):
            raise build.BuildError('Install "a compiler".')
        (folder / "libascendcl.so").write_text(f"build {len(runs)}")

    monkeypatch.setattr(build, "write_libraries", write_libraries)
    return runs


def launched(cache, **given):
    environment = {"PATH": os.environ["PATH"], **given}
    toolkit.add_to(environment, cache)
    return environment


@needs_cmake
def test_the_examples_build_and_run_under_the_launcher(request):
    with tf.Graph().as_default() as graph:
        tf.negative(tf.placeholder(tf.float32, [3], "x"), "y")
    Path("m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    script = """set -e; cmake -S "$0" -B . >&2; cmake --build . >&2
        for name in device context stream memory; do ./acl_$name; done; ./acl_model m.pb 1 -2 3"""
    output = run(*LAUNCH, "bash", "-c", script, request.config.rootpath / "examples/cpp")
    lines = [
        *("Device 7 has 32768 of 32768 MiB free", "too far: 107001", "reset: 107002"),
        *("no context: 107002", "set one: 0", "context: 107003", "context: 107000"),
        *("callback sees 7", "cleared: 0 1 2 0", "past the end", "freed", "Output 0: -1 2 -3"),
    ]
    assert [line for line in lines if line not in output] == []
    assert "On a board" not in output
    output = run(*LAUNCH, "--soc", "Ascend310", "--run-mode", "device", "./acl_memory")
    assert "itself\nWith the last one cleared: 0 1 2 0" in output


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_set_env_keeps_other_builds_variables_and_adds_a_path_once(builds, shell, tmp_path):
    folder = tmp_path / ODD_NAME
    toolkit.write(folder)
    script = """set -eu; . "$0/set_env.sh"; . "$ASCEND_HOME_PATH/../set_env.sh"
        printf '%s\\n' "$INSTALL_DIR" "$DDK_PATH" "$CPATH" "$LIBRARY_PATH" """
    given = {"PATH": os.defpath, "INSTALL_DIR": "/mine", "DDK_PATH": "/old", "CPATH": "/mine"}
    expected = ["/mine", f"{folder}/latest", f"{folder}/include:/mine", f"{folder}/lib64"]
    assert run(shell, "-c", script, folder, env=given).splitlines() == expected


def test_a_written_toolkit_works_without_the_launcher(capsys):
    assert cli.main(["toolkit", ODD_NAME]) == 0
    source = capsys.readouterr().out.splitlines()[-1]
    script = f"set -e; {source}; cd /; npu-smi info; cd -; g++ main.cpp -lascendcl; ./a.out"
    assert "emulated" in run("bash", "-c", script, env={"PATH": os.defpath})


def test_the_samples_paths_lead_to_the_files(builds, tmp_path):
    variables = launched(tmp_path, CPU_ARCH="mine")
    assert variables["CPU_ARCH"] == "mine"
    for path in (
        "{DDK_PATH}/runtime/include/acl/acl.h",
        "{DDK_PATH}/{arch}-linux/acllib/include/acl/acl.h",
        "{NPU_HOST_LIB}/libascendcl.so",
        "{INSTALL_DIR}/runtime/lib64/stub/libascendcl.so",
        "{install_path}/acllib/lib64/stub/libascendcl.so",
        "{install_path}/atc/bin/atc",
        "{ASCEND_HOME_PATH}/../ascend-toolkit/latest/bin/ais_bench",
        "{THIRDPART_PATH}/lib",
    ):
        assert os.path.exists(path.format(arch=os.uname().machine, **variables)), path


def test_no_other_file_is_overwritten(builds, tmp_path, capsys):
    Path("real").mkdir()
    Path("real/set_env.sh").write_text("the vendor's")
    assert cli.main(["toolkit", "ours"]) == 0
    Path("ours/thirdpart/lib/libacllite.so").write_text("mine")
    assert cli.main(["toolkit", "ours"]) == 0
    assert Path("ours/lib64/libascendcl.so").read_text() == "build 2"
    assert Path("ours/thirdpart/lib/libacllite.so").read_text() == "mine"

    Path("ours/include/acl/acl.h").write_text("edited")
    before = contents(tmp_path)
    for name, words in [
        ("real", "new or empty"),
        ("main.cpp", "new or empty"),
        ("ours", "is not as this command wrote it"),
        ("a:b", "without ':'"),
    ]:
        assert cli.main(["toolkit", name]) == 1
        assert words in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_ranks_that_start_at_once_build_once_and_a_lost_file_comes_back(builds, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        (home,) = {each["DDK_PATH"] for each in pool.map(launched, [tmp_path] * 8)}
    assert len(builds) == 1
    Path(home, "bin/python3.7").unlink()
    assert launched(tmp_path)["DDK_PATH"] == home
    assert Path(home, "bin/python3.7").exists()


def test_without_the_libraries_only_a_c_build_is_told(builds, tmp_path, monkeypatch, capsys):
    with_compilers = os.environ["PATH"]
    monkeypatch.setenv("PATH", str(tmp_path))
    for search_path in (with_compilers, str(tmp_path)):  # With g++, and without.
        variables = launched(tmp_path, PATH=search_path)
        done = subprocess.run(["g++", "main.cpp"], env=variables, capture_output=True, text=True)
        assert done.returncode and "a compiler" in done.stderr
    assert run("python3", "-c", "print(1)", env=variables) == "1\n"
    assert (len(builds), capsys.readouterr()) == (1, ("", ""))

    assert cli.main(["toolkit", "new"]) == 1
    assert 'Install "a compiler".' in capsys.readouterr().err and not Path("new").exists()

    monkeypatch.setenv("PATH", with_compilers)
    run("g++", "-fsyntax-only", "main.cpp", env=launched(tmp_path))
