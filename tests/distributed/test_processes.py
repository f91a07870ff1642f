"""How ranks meet, fail and end."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from npu_bridge.distributed import link
from npu_bridge.launch import ranks as launcher

# In a Python that the launcher has prepared, the prelude's imports would load TensorFlow.
PLAIN_PYTHON = ["env", "-u", "NPU_BRIDGE_PREFIX", sys.executable]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_second_process_of_one_rank_is_refused_and_the_job_goes_on(start, by_hand, rank_script):
    script = rank_script("""
        total(1); print(flush=True)
        while not os.path.exists("refused"):
            time.sleep(0.05)
        print(total(2))
    """)
    ranks = [start(sys.executable, script, RANK_SIZE=2, RANK_ID=rank) for rank in (0, 1)]
    ranks[0].stdout.readline()
    ((code, output),) = by_hand(script, 2, only=[1])
    assert (code, "Another process is already rank 1" in output) == (1, True)
    start("touch", "refused")
    assert [rank.communicate(timeout=100)[0].split() for rank in ranks] == [["4.0"]] * 2


@pytest.mark.parametrize(
    ("chief", "seats", "local"),
    [
        (0, [("a", 0), ("a", 1)], [0, 1]),
        (4, [("a", 4), ("a", 5)], [0, 1]),
        (0, [("a", 0), ("a", 3), ("a", 7)], [0, 1, 2]),
        (0, [("a", 0), ("a", 1), ("b", 0), ("b", 1)], [0, 1, 0, 1]),
    ],
)
def test_ranks_come_from_the_cm_variables(start, rank_script, chief, seats, local):
    script = rank_script("print(RANK, ranks.get_local_rank_id(), total(1))")
    addresses = {"a": "192.0.2.9", "b": "192.0.2.1"}  # Never dialled.
    job = {"CM_WORKER_SIZE": len(seats), "CM_CHIEF_IP": addresses["a"], "CM_CHIEF_DEVICE": chief}
    ranks = [
        start(sys.executable, script, CM_WORKER_IP=addresses[host], ASCEND_DEVICE_ID=device, **job)
        for host, device in seats
    ]
    expected = [f"{rank} {place} {len(seats)}.0\n" for rank, place in enumerate(local)]
    assert [rank.communicate(timeout=100)[0] for rank in ranks] == expected


@pytest.mark.long
def test_once_the_ranks_have_met_no_wait_heeds_the_connect_timeout(by_hand, rank_script):
    """Nor Gloo's own 30 s for a new link."""
    script = rank_script("""
        vars(os).pop("memfd_create", None)  # As in conda-forge's Python.
        total(1)
        os.environ["HCCL_CONNECT_TIMEOUT"] = "10"
        time.sleep(33 * (RANK == 0))
        if RANK < 2:
            kind = ("send", "receive")[RANK]
            print(*collective(kind, RANK + 7, peer=1 - RANK, sr_tag=0))
        total(1)
    """)
    assert by_hand(script, 3) == [(0, "7\n"), (0, "7\n"), (0, "")]


def test_max_and_min_pass_a_nan_on_and_order_all_else(by_hand, rank_script):
    script = rank_script("""
        import ml_dtypes
        odd = [np.nan, -np.nan, np.inf, -np.inf, 0, 1e-42, -1e-42, 1, -1, 2.5, -2.5]
        for dtype in (np.float32, np.float16, ml_dtypes.bfloat16):
            rows = np.random.default_rng(0).choice(odd, (SIZE, 3000)).astype(dtype)
            for name in ("max", "min"):
                (result,) = collective("allreduce", rows[RANK], reduction=name)
                expected = getattr(np, name)(rows.astype("f"), 0)
                np.testing.assert_array_equal(result.astype("f"), expected)
    """)
    assert by_hand(script, 3) == [(0, "")] * 3


@pytest.mark.parametrize("is_explicit", [False, True])
def test_a_rerun_ignores_what_a_killed_job_left(start, by_hand, rank_script, tmp_path, is_explicit):
    variables = {"NPU_BRIDGE_RENDEZVOUS": tmp_path / "meet"} if is_explicit else {}
    script = rank_script("total(1); print(flush=True); time.sleep(100)", "old.py")
    old = [start(sys.executable, script, RANK_SIZE=2, RANK_ID=r, **variables) for r in (0, 1)]
    for process in old:
        process.stdout.readline()
    for process in old:
        process.kill()
    assert by_hand(rank_script("print(total(3))"), 2, **variables) == [(0, "6.0\n")] * 2


def test_only_loopback_is_listened_on_and_the_files_are_private(by_hand, rank_script):
    script = rank_script("""
        import psutil
        total(1)
        family = [psutil.Process(), *psutil.Process().children()]
        assert {c.laddr.ip for p in family for c in p.net_connections()} == {"127.0.0.1"}
        assert job.current().rendezvous.folder.parents[1].stat().st_mode & 0o077 == 0
        total(1)
    """)
    assert by_hand(script, 2) == [(0, "")] * 2


def test_a_late_peer_is_tolerated_while_other_threads_run(by_hand, rank_script):
    script = rank_script("""
        import threading
        total(1)
        if RANK == 0:
            threading.Timer(0.5, lambda: open("ticked", "w").close()).start()
        while RANK == 1 and not os.path.exists("ticked"):
            time.sleep(1)
        print(total(2))
    """)
    assert by_hand(script, 2) == [(0, "4.0\n")] * 2


@pytest.mark.parametrize(
    ("source", "messages"),
    [
        (
            "total([1] * (1 + RANK // 2), name=f't{RANK // 2}')",
            ["ranks 0, 1: the allreduce 't0'", "rank 2:", "float32[2]"],
        ),
        (
            "collective('allreduce', np.int32(1) if RANK else np.int8(1), reduction='sum')",
            ["rank 0:", "int8[]", "int32[]"],
        ),
        (
            "collective('broadcast', 1, root=0) if RANK else total(1)",
            ["the allreduce", "the broadcast"],
        ),
    ],
)
def test_ranks_that_disagree_are_named(by_hand, rank_script, source, messages):
    for code, output in by_hand(rank_script(source), 3):
        assert code == 1
        assert all(message in output for message in ["The ranks disagree", *messages]), output


def test_a_rank_that_never_arrives_is_named(by_hand, rank_script):
    ((code, output),) = by_hand(rank_script("total(1)"), 2, only=[0], HCCL_CONNECT_TIMEOUT=1)
    assert code == 1
    assert "rank 1 did not arrive" in output


@pytest.mark.parametrize("ending", ["sys.exit()", "1 / 0", "os.kill(os.getpid(), 9)"])
def test_a_rank_that_ends_takes_the_others_along(by_hand, rank_script, ending):
    results = by_hand(rank_script(f"total(1)\nif RANK == 1: {ending}\ntotal(1)"), 3)
    for code, output in results[::2]:
        assert code == 1
        assert "has lost rank 1 in the allreduce 'x'" in output


def test_a_rank_that_is_stuck_causes_a_bounded_wait(launch, rank_script):
    script = rank_script("total(1); time.sleep(200 * RANK); total(1, timeout=1)")
    job = launch(2, *PLAIN_PYTHON, script)
    output = job.communicate(timeout=100)[0]
    assert job.returncode == 1
    assert "has waited 1 s in the allreduce 'x' for rank 1" in output


def test_a_rank_that_is_stopped_in_its_own_wait_is_named_and_ended(launch, rank_script):
    script = rank_script("""
        total(1)
        print("pid", os.getpid())
        job.current().rendezvous.record_wait("a link")
        os.kill(os.getpid(), 19) if RANK == 1 else total(1)
    """)
    shared_memory = set(os.listdir("/dev/shm"))
    job = launch(3, *PLAIN_PYTHON, script, HCCL_EXEC_TIMEOUT=3)
    lines = job.communicate(timeout=100)[0].splitlines()
    errors = [line for line in lines if "CollectiveError: " in line]
    assert {" rank 1" in error for error in errors} == {True}, errors
    pids = [int(line.split()[-1]) for line in lines if "] pid " in line]
    until(lambda: all(not psutil.pid_exists(p) or is_gone(psutil.Process(p)) for p in pids))
    assert not [name for name in set(os.listdir("/dev/shm")) - shared_memory if "npu" in name]


def test_a_rank_that_ends_before_the_first_collective_is_named_at_once(launch, rank_script):
    job = launch(2, *PLAIN_PYTHON, rank_script("RANK or total(1)"), HCCL_CONNECT_TIMEOUT=1000)
    assert "Rank 0 has lost rank 1" in job.communicate(timeout=100)[0]


def test_the_launcher_marks_lines_and_names_the_first_failure(launch, rank_script):
    job = launch(
        3,
        *PLAIN_PYTHON,
        rank_script("""
        print("device", os.environ["ASCEND_DEVICE_ID"], "sum", total(RANK), end="")
        total(1)
        if RANK == 1:
            os.kill(os.getpid(), 9)
        time.sleep(200) if RANK else total(1)
    """),
    )
    output = job.communicate(timeout=100)[0]
    assert job.returncode == 137
    assert all(f"[rank {rank}] device {rank} sum 3.0\n" in output for rank in range(3))
    assert output.endswith("rank 1 failed first: it was killed by SIGKILL.\n")


def test_no_rank_survives_the_launcher(launch, tmp_path):
    job = launch(2, "bash", "-c", "sleep 200 & echo ready; wait")
    for _ in range(2):
        job.stdout.readline()
    family = psutil.Process(job.pid).children(recursive=True)
    assert len(family) == 5
    job.send_signal(signal.SIGKILL)
    until(lambda: all(map(is_gone, family)))
    assert not list(tmp_path.glob("npu-bridge-*"))


def test_cores_are_shared_out():
    assert [launcher.share_of_cores([0, 2, 4, 6, 8], rank, 2) for rank in (0, 1)] == [
        [0, 2],
        [4, 6, 8],
    ]
    assert [launcher.share_of_cores([0, 1], rank, 3) for rank in range(3)] == [[0], [1], [0]]


def test_without_the_extra_several_ranks_are_an_error(monkeypatch):
    from npu_bridge.hccl import hccl_ops

    monkeypatch.setenv("RANK_SIZE", "2")
    monkeypatch.setenv("RANK_ID", "0")
    monkeypatch.setattr(link.importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"npu_bridge\[distributed\]"):
        hccl_ops.allreduce(1.0, "sum")


def test_two_machines(start, rank_script, tmp_path, request):
    def ip(command):
        subprocess.run(["ip", *command.split()], check=True, capture_output=True)

    spaces = [f"npu{os.getpid()}{side}" for side in "ab"]
    try:
        for space in spaces:
            ip(f"netns add {space}")
            request.addfinalizer(lambda space=space: ip(f"netns delete {space}"))
        ip(f"-n {spaces[0]} link add wire type veth peer name wire netns {spaces[1]}")
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs the privilege to make and join network namespaces")
    script, ranks = rank_script("print(total(RANK + 1))"), []
    for rank, space in enumerate(spaces):
        address = f"192.0.2.{rank + 1}"
        ip(f"-n {space} address add {address}/24 dev wire")
        ip(f"-n {space} link set wire up")
        where = {"NPU_BRIDGE_ADDRESS": address, "NPU_BRIDGE_RENDEZVOUS": tmp_path / "meet"}
        ranks.append(
            start(
                "ip",
                "netns",
                "exec",
                space,
                sys.executable,
                script,
                RANK_SIZE=2,
                RANK_ID=rank,
                **where,
            )
        )
    assert [rank.communicate(timeout=100)[0] for rank in ranks] == ["3.0\n"] * 2


CUT_LINK = """
    import subprocess
    from npu_bridge.distributed import link
    link._SILENCE_SECONDS = 3
    total(1)
    time.sleep(5 * RANK)  # A rank that is only slow.
    print("waited", total(1))
    time.sleep(0.5)
    subprocess.run(["ip", "link", "set", "lo", "down"], check=True)
    total(1, timeout=int(sys.argv[1]))
"""


@pytest.mark.parametrize("timeout", [1, 1000])
def test_a_cut_link_is_named_and_a_slow_rank_is_not(start, rank_script, timeout):
    apart = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "sh"]
    if subprocess.run([*apart, "true"], capture_output=True).returncode:
        pytest.skip("needs ip, and the privilege to make network namespaces")
    launcher = [sys.executable, "-m", "npu_bridge", "run", "-n", "2", *PLAIN_PYTHON]
    output = start(*apart, *launcher, rank_script(CUT_LINK), str(timeout)).communicate(timeout=100)[
        0
    ]
    assert output.count("waited 2.0") == 2
    assert "The network link is cut" in output
    assert "something else" not in output
