import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.acl.calls import start_afresh


@pytest.fixture
def ais_bench(tool):
    def ais_bench(flags):
        start_afresh(device_count=2)
        return tool(f"ais_bench --model m.om {flags}")

    return ais_bench


def negate():
    return tf.negative(tf.placeholder(tf.float32, None, "x"), "y")


def subtract():
    return tf.subtract(*(tf.placeholder(tf.float32, None, name) for name in "ab"), "y")


def save(**arrays):
    """Write each array to the file that its key names. ``__`` is a slash, and ``_`` a dot."""
    for name, array in arrays.items():
        path = Path(name.replace("__", "/").replace("_", "."))
        path.parent.mkdir(exist_ok=True)
        if path.suffix == ".npy":
            np.save(path, np.float32(array))
        else:
            np.float32(array).tofile(path)


def summary(folder="out/run"):
    return json.loads(Path(f"{folder}_summary.json").read_text())


@pytest.mark.parametrize("batch", [1, 2, 5])
def test_files_are_joined_in_natural_order_and_split_again(atc, ais_bench, batch):
    atc(f"--input_shape=a:{batch},2;b:{batch},2", subtract)
    for n in (10, 2, 1):
        save(**{f"a__s{n}_jpg_bin": [n, 3 * n], f"b__mask{n}_npy": [[1, n]]})
    Path("a/notes.txt").write_text("no input")
    status, text = ais_bench("--input a,b/ --output out --output_dir run/ --outfmt npy --loop 2")
    assert status == 0, text
    assert sorted(os.listdir("out/run")) == ["s10_0.npy", "s1_0.npy", "s2_0.npy"]
    for n in (1, 2, 10):
        assert np.load(f"out/run/s{n}_0.npy").tolist() == [[n - 1, 2 * n]]

    found = summary()
    assert found["filesinfo"]["2"] == {
        "infiles": ["a/s10.jpg.bin", "b/mask10.npy"],
        "outfiles": ["out/run/s10_0.npy"],
    }
    times, mean = found["npu_compute_time_list"], found["NPU_compute_time"]["mean"]
    assert len(times) == found["NPU_compute_time"]["count"] == 2 * -(-3 // batch)
    assert (mean, found["throughput"]) == pytest.approx((np.mean(times), 1000 * batch / mean))
    assert f"batchsize.mean({batch})/NPU_compute_time.mean({mean}): {found['throughput']}" in text
    assert re.search(r"time \(ms\): min = .+, max = .+, mean = .+, median = .+\(99%\) = ", text)


def test_a_list_of_files_is_cut_into_a_run_for_each_input(atc, ais_bench):
    atc("--input_shape=a:2,2;b:2,2", subtract)
    save(p_bin=[5, 6], q_bin=[7, 8], r_bin=[1, 1], s_bin=[2, 2.5])
    assert ais_bench("-i p.bin,q.bin,r.bin,s.bin -o out --outfmt TXT")[0] == 0
    (folder,) = Path("out").glob("????_??_??-??_??_??")
    assert (folder / "q_0.txt").read_text() == "5.000000 5.500000 \n"
    assert len(summary(folder)["filesinfo"]) == 2


def test_outputs_are_split_along_the_axis_that_is_given(atc, ais_bench):
    atc("--input_shape=x:2,3", lambda: tf.transpose(tf.placeholder(tf.float32, None, "x")))
    save(x__p_bin=[1, 2, 3], x__q_bin=[4, 5, 6])
    flags = "-i x -o out --output_dirname run"
    status, text = ais_bench(flags)
    assert (status, "--output_batchsize_axis" in text) == (1, True)
    assert ais_bench(f"{flags} --output_batchsize_axis 1")[0] == 0
    assert np.fromfile("out/run/q_0.bin", np.float32).tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("converted", "flag"),
    [
        ("--input_shape=x:1,-1 --dynamic_dims=2;3", "--auto_set_dymdims_mode=1"),
        ("--input_shape_range=x:[1,1~3]", "--auto_set_dymshape_mode Yes --outputSize 100"),
    ],
)
def test_each_npy_may_give_its_own_shape(atc, ais_bench, converted, flag):
    atc(converted, negate)
    save(x__p_npy=[[1, 2]], x__q_npy=[[1, 2, 3]])
    flags = f"-i x -o out --output_dirname run --outfmt NPY {flag}"
    assert ais_bench(flags)[0] == 0
    assert [np.load(f"out/run/{n}_0.npy").tolist() for n in "pq"] == [[[-1, -2]], [[-1, -2, -3]]]
    save(x__r_npy=[[1, 2, 3, 4]])
    status, text = ais_bench(flags)
    assert (status, "x/r.npy" in text, "[1, 4]" in text) == (1, True, True)


def test_made_up_inputs(atc, ais_bench):
    atc("--input_shape_range=x:[1~4,1~8]", negate)
    flags = "--dymShape x:2,4 -o out --output_dirname run --pure_data_type random"
    status, text = ais_bench(f"{flags} --batchsize 7 --display_all_summary true")
    assert (status, "batchsize.mean(7)" in text, "H2D_latency" in text) == (0, True, True)
    assert len(set(np.fromfile("out/run/pure_infer_data_0.bin", np.float32))) == 8
    status, text = ais_bench("--dymShape_range x:1-4,2~6~4")
    assert re.findall("--dymShape x:(.*)", text) == ["1,2", "1,6", "4,2", "4,6"]
    assert re.findall(r"batchsize.mean\((.)", text) == list("1144")


@pytest.mark.parametrize(("divides", "names"), [(0, ["pq", "pq"]), (1, ["p", "q"])])
def test_each_device_has_a_folder(atc, ais_bench, divides, names):
    atc("--input_shape=x:1,2", negate)
    save(x__p_bin=[1, 2], x__q_bin=[3, 4])
    assert ais_bench(f"-i x -o out --output_dirname run -d 0,1 --divide_input {divides}")[0] == 0
    for device, expected in enumerate(names):
        folder = f"out/run/device{device}"
        assert sorted(os.listdir(folder)) == [f"{name}_0.bin" for name in expected]
        assert len(summary(folder)["filesinfo"]) == len(expected)


def test_bad_input_is_refused_before_any_output(atc, ais_bench, warnings_logged):
    atc("--input_shape=a:2,2;b:2,2", subtract)
    save(one__0_bin=[1, 2], two__0_bin=[1, 2], two__1_bin=[1, 2], odd_bin=[1, 2, 3])
    save(late__0_bin=[1, 2], late__1_bin=[1], dots__x_1_bin=[1, 2], dots__x_2_bin=[1, 2])
    Path("bad.npy").write_bytes(b"\x93NUMPY")
    for flags, message in [
        ("-i one", "one file or folder for each of ['a', 'b']"),
        ("-i odd.bin", "as many files for each"),
        ("-i one,two", "equal, and above 0"),
        ("-i one,odd.bin", "only files or only folders"),
        ("-i odd.bin,odd.bin", "No number of such files fills it"),
        ("-i two,late", "'late/1.bin' has 8 bytes"),
        ("-i dots,two", "up to its first dot"),
        ("-i bad.npy,bad.npy", "is no .npy file"),
        ("-i one,one --auto_set_dymdims_mode 1", "a .npy"),
        ("--dump 1 --profiler 1", "exclude each other"),
        ("--dymBatch 2 --dymHW 2,2", "only one of"),
        ("-d 0,0", "several that differ"),
        ("-d 0,9", "9"),
    ]:
        status, text = ais_bench(f"-o out {flags}")
        assert (status, message in text, Path("out").exists()) == (1, True, False), text
    save(next__1_bin=[1, 2], next__2_bin=[1, 2])
    assert ais_bench("-i two,next")[0] == 0
    assert any("'two/1.bin' runs with 'next/2.bin'" in line for line in warnings_logged)


def test_the_launcher_provides_it_beside_another_package_of_its_name(atc, quick_interpreters):
    atc("--input_shape=x:1,2", negate)
    for name in ("other/ais_bench/benchmark.py", "real/ais_bench/infer/interface.py"):
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text("InferSession = 'installed'")
    Path("other/ais_bench/__init__.py").touch()
    show = "python3 -c 'from ais_bench.{} import InferSession as s; print(s)'"
    script = f"""set -e
        python3 -m ais_bench --help | grep -q output_dirname
        python3 -c 'import aclruntime; aclruntime.session_options()'
        {show.format("infer.interface")}
        cd other; {show.format("infer.interface")}; {show.format("benchmark")}
        python3 -m ais_bench --model ../m.om -o ../out --output_dirname run >/dev/null
        cd ../real; {show.format("infer.interface")}
    """
    command = [sys.executable, "-m", "npu_bridge", "run", "bash", "-c", script]
    environment = os.environ | {"XDG_CACHE_HOME": os.getcwd()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    kinds = ["npu_bridge" in line for line in done.stdout.splitlines()]
    assert (done.returncode, kinds) == (0, [True, True, False, False]), done.stderr
    assert summary()["args"][1:3] == ["--model", "../m.om"]
