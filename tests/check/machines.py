"""Kinds of machine: each function turns a new process into one on such a machine."""

import errno
import functools
import os
import subprocess
import tempfile

from npu_bridge.check.sandbox import seccomp
from npu_bridge.check.sandbox.guard import libc

UNSHARE, LANDLOCK = (272, 97), (444, 444)
DROP_CAPABILITY, CAP_SYS_ADMIN = 24, 21


def as_it_is():
    pass


def without_privileges():
    if os.geteuid() == 0:
        libc("prctl", DROP_CAPABILITY, CAP_SYS_ADMIN, 0, 0, 0)


def in_a_container():
    seccomp.give_up_new_privileges()
    seccomp.skip_calls({UNSHARE: errno.EPERM})


def with_no_guard():
    in_a_container()
    seccomp.skip_calls({LANDLOCK: errno.ENOSYS})


#: The guard that each must get.
GUARDS = {as_it_is: "overlay", without_privileges: "overlay", in_a_container: "landlock"}


@functools.cache
def allows_its_guard(machine):
    """Asks the kernel and not the guard, so that a broken guard fails its tests."""
    if GUARDS[machine] == "landlock":
        try:
            return libc("syscall", LANDLOCK[0], None, 0, 1) >= 3
        except OSError:
            return False
    script = (
        "mount -t tmpfs tmpfs $0 && cd $0 && mkdir l u w m && "
        "mount -t overlay overlay -o lowerdir=l,upperdir=u,workdir=w m"
    )
    with tempfile.TemporaryDirectory() as folder:
        probes = (["unshare", flags, "sh", "-c", script, folder] for flags in ("-m", "-Urm"))
        runs = (subprocess.run(probe, preexec_fn=machine, capture_output=True) for probe in probes)
        return any(run.returncode == 0 for run in runs)
