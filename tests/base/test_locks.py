import fcntl
import os
import threading
import time

import pytest

from npu_bridge.base.locks import lock_folder


def elsewhere(folder, **options):
    """Whether another thread can take the lock."""
    results = []

    def take():
        try:
            with lock_folder(folder, timeout=0, **options) as is_locked:
                results.append(is_locked)
        except TimeoutError:
            results.append(False)

    (thread := threading.Thread(target=take)).start()
    thread.join()
    return results[0]


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("second", [False, True])
def test_only_readers_share_a_folder(tmp_path, first, second):
    with lock_folder(tmp_path, shared=first):
        with lock_folder(tmp_path, timeout=0):  # The same thread may take it again.
            pass
        assert elsewhere(tmp_path, shared=second) == (first and second)
    assert elsewhere(tmp_path)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("lock", "kind"), [(fcntl.flock, fcntl.LOCK_EX), (fcntl.lockf, fcntl.LOCK_SH)]
)
def test_a_lock_of_the_users_neither_waits_nor_is_waited_for(tmp_path, lock, kind):
    descriptor = os.open(tmp_path, os.O_RDONLY)
    with lock_folder(tmp_path):
        lock(descriptor, kind | fcntl.LOCK_NB)
    lock(descriptor, kind | fcntl.LOCK_NB)
    assert elsewhere(tmp_path)
    os.close(descriptor)


def test_writers_never_overlap(tmp_path):
    inside, most = [], []

    def write():
        for _ in range(20):
            with lock_folder(tmp_path):
                inside.append(None)
                time.sleep(0.001)
                most.append(len(inside))
                inside.pop()

    threads = [threading.Thread(target=write) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert most == [1] * 120
