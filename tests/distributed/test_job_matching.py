"""Jobs that run at once keep to themselves, and the ranks of one job may differ."""

import json
import subprocess
import sys

import pytest

RANK = "RANK_SIZE=2 RANK_ID=$i $PYTHON $HOME/rank.py"
LOOP = f"for i in 0 1; do {RANK} ARGUMENTS & done"
TABLE = {"server_list": [{"device": [{"device_id": 0}, {"device_id": 1}]}]}


@pytest.fixture
def shell(start, tmp_path):
    def run(commands, **variables):
        variables |= {"PYTHON": sys.executable, "HOME": tmp_path}
        return start("bash", "-c", f"{commands}; wait", **variables)

    return run


def output(process):
    return process.communicate(timeout=100)[0]


@pytest.mark.parametrize(
    ("setup", "arguments"),
    [
        (":", "{n}"),
        ("export NUMBER={n}", ""),
        ("cd $HOME/folder{n}", ""),
        ("export JOB_ID=7{n} NUMBER={n}", ""),
        ("export RANK_TABLE_FILE={n}.json", "{n}"),
        ("export JOB_ID=10087", "{n}"),
    ],
)
@pytest.mark.parametrize("shells", [pytest.param(1, marks=pytest.mark.long), 2])
def test_two_jobs_at_once_do_not_mix(shell, rank_script, tmp_path, setup, arguments, shells):
    rank_script("""
        number = int([*sys.argv[1:], os.getenv("NUMBER") or os.getcwd()[-1]][0])
        time.sleep(1.5 * ((number + RANK) % 2))  # A different rank of each job comes first.
        os.write(1, b"%d:%d " % (number, total(10**number)))
    """)
    for n in "01":
        (tmp_path / f"folder{n}").mkdir()
        (tmp_path / f"{n}.json").write_text(json.dumps(TABLE))
    loops = [f"{setup}; {LOOP.replace('ARGUMENTS', arguments)}".format(n=n) for n in "01"]
    jobs = [shell("; ".join(loops))] if shells == 1 else list(map(shell, loops))
    assert sorted("".join(map(output, jobs)).split()) == ["0:2", "0:2", "1:20", "1:20"]


def test_jobs_that_differ_only_in_their_shell_do_not_mix(shell, rank_script):
    rank_script("""
        time.sleep(1.5 * ((os.getppid() == int(open("first").read())) != RANK))
        os.write(1, b"%d " % (total(os.getppid() % 1000) == os.getppid() % 1000 * 2))
    """)
    loop = "until [ -s first ]; do sleep 0.1; done; " + LOOP.replace("ARGUMENTS", "")
    jobs = [shell(loop), shell(loop)]
    shell(f"echo {jobs[0].pid} > first")
    assert [output(job) for job in jobs] == ["1 1 "] * 2


@pytest.mark.parametrize(
    "difference", ["$PYTHON other.py", "$PYTHON rank.py --rate 5", "A=b $PYTHON rank.py"]
)
def test_a_stranger_is_refused_when_no_true_partner_runs(shell, rank_script, difference):
    for name in ("rank.py", "other.py"):
        rank_script("print('sum', total(1))", name)
    job = {"RANK_SIZE": 2, "HCCL_CONNECT_TIMEOUT": 4}
    first = shell("for i in x; do RANK_ID=0 $PYTHON rank.py & done", **job)
    second = shell(f"for i in x; do RANK_ID=1 {difference} & done", **job)
    texts = output(first), output(second)
    assert all("did not arrive" in text and "sum 2" not in text for text in texts), texts
    assert any("counts as another job's" in text for text in texts)


@pytest.mark.parametrize(
    "loop",
    [
        LOOP.replace("ARGUMENTS", "--seed $RANDOM --name x$i$i"),
        f"for i in 0 1; do mkdir d$i; (cd d$i; {RANK} $RANDOM | cat) & done",
        f"echo 'i=$1; {RANK} $RANDOM; true' > one.sh; for i in 0 1; do bash one.sh $i & done",
        f"cp rank.py b.py; i=0; {RANK} & i=1; {RANK.replace('rank.py', 'b.py')} & true",
        f"for i in 0 1; do setsid -f env {RANK} $RANDOM; done",
    ],
)
def test_the_ranks_of_one_shell_may_differ(shell, rank_script, loop):
    rank_script("os.write(1, b'%d ' % total(1))")
    assert output(shell(loop, HCCL_CONNECT_TIMEOUT=30)) == "2 2 "


@pytest.mark.parametrize(("job_id", "arguments"), [("", "--out log$i"), ("7", "$RANDOM")])
def test_ranks_that_are_started_apart_meet(shell, rank_script, job_id, arguments):
    rank_script("os.write(1, b'%d ' % total(1))")
    ranks = [shell(f"i={i}; {RANK} {arguments} & true", JOB_ID=job_id) for i in (0, 1)]
    assert list(map(output, ranks)) == ["2 "] * 2


@pytest.fixture
def in_own_namespace(start, tmp_path):
    """Start a rank as on another machine of the same name, with pids that no other rank has."""
    apart = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*apart, "true"], capture_output=True).returncode:
        pytest.skip("needs the privilege to make PID namespaces")

    def run(rank, script, **variables):
        shift = f'for i in $(seq {50 * rank}); do (:); done; "$@"; exit $?'
        job = {"RANK_SIZE": 2, "RANK_ID": rank, "NPU_BRIDGE_RENDEZVOUS": tmp_path / "meet"}
        return start(*apart, "sh", "-c", shift, "sh", sys.executable, script, **job, **variables)

    return run


def test_a_slow_rank_in_another_namespace_is_waited_for(in_own_namespace, rank_script):
    script = rank_script("total(1); time.sleep(5 * RANK); print(total(2))")
    assert list(map(output, [in_own_namespace(rank, script) for rank in (0, 1)])) == ["4.0\n"] * 2


def test_another_script_in_another_namespace_is_refused(in_own_namespace, rank_script):
    scripts = [rank_script(f"total({rank})", f"{rank}.py") for rank in (0, 1)]
    ranks = [in_own_namespace(r, scripts[r], HCCL_CONNECT_TIMEOUT=3) for r in (0, 1)]
    assert all("did not arrive" in output(rank) for rank in ranks)
