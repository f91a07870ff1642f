"""Root's launch scripts seem to change the kernel's settings, and do not.

Only settings of namespaces that the test makes are written, so a broken guard harms nothing.
"""

import os
import shlex
import subprocess
import sys

import pytest

from tests.check import machines

SETTINGS = (
    "/proc/sys/kernel/domainname",
    "/proc/sys/kernel/hostname",
    "/proc/sys/net/core/somaxconn",
    "/sys/class/net/lo/mtu",
    "/sys/fs/cgroup/limit",
)
#: A tmpfs stands in for the cgroups, which no namespace keeps apart.
SET_UP = """
set -e
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
echo 1 > /sys/fs/cgroup/limit
touch netns; mount --bind /proc/self/ns/net netns
"""
JOB = f"""
set -ex
for setting in {" ".join(SETTINGS)}; do
    echo 2000 > $setting
    (cd $(dirname $setting); echo 3000 | tee $(basename $setting))
    test $1 = landlock || test $(cat $setting) = 3000
done
python -c 'import socket; socket.sethostname("changed")'
test $1 = landlock || {{ mkdir /sys/fs/cgroup/job; echo $$ > /sys/fs/cgroup/job/tasks; }}
if echo 1 > /proc/sys/kernel/no-such-setting; then false; fi
echo end-$((6 * 7))
"""
RUN = """
import os, sys
from tests.check import machines
getattr(machines, sys.argv[1])()
os.execv(sys.executable, [sys.executable, "-m", "npu_bridge", "check", *sys.argv[2:]])
"""


@pytest.mark.parametrize("machine", machines.GUARDS)
def test_a_launch_script_goes_on_and_changes_no_setting(machine, guard, tmp_path, pytestconfig):
    unshare = ["unshare", "--uts", "--net", "--mount", *["--map-root-user"] * bool(os.geteuid())]
    probe = subprocess.run([*unshare, "sh", "-c", SET_UP], cwd=tmp_path, capture_output=True)
    if probe.returncode:
        pytest.skip("the kernel allows no such namespaces here")
    (tmp_path / "job.sh").write_text(JOB)
    check = shlex.join([sys.executable, "-c", RUN, machine.__name__, "bash", "job.sh", guard])
    state = f"cat {' '.join(SETTINGS)}; ls /sys/fs/cgroup"
    script = f"{SET_UP}\n({state}) > before; {check} || true; ({state}) > after"
    done = subprocess.run(
        [*unshare, "sh", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (tmp_path / "after").read_text() == (tmp_path / "before").read_text()
    assert f"Guard: {guard}." in done.stdout and "end-42" in done.stderr, done.stderr
