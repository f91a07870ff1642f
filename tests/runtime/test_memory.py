import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npu_bridge.runtime import DeviceMemory, OutOfMemoryError


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 60))))
def test_the_account_follows_a_simple_model(actions):
    memory = DeviceMemory(0, 100)
    made, live, peak = [], [], 0
    for is_release, number in actions:
        if is_release and made:
            reservation = made[number % len(made)]
            reservation.release()
            live = [other for other in live if other is not reservation]
        elif number > memory.free:
            with pytest.raises(OutOfMemoryError):
                memory.reserve(number, "x")
        else:
            made.append(memory.reserve(number, "x"))
            live.append(made[-1])
        used = sum(reservation.nbytes for reservation in live)
        peak = max(peak, used)
        assert (memory.used, memory.peak, memory.reservations()) == (used, peak, live)


def test_running_out_gives_the_sizes():
    memory = DeviceMemory(3, 4 * 2**20)
    with memory.reserve(3 * 2**20, "a"), pytest.raises(OutOfMemoryError) as caught:
        memory.reserve(2 * 2**20, "the variables")
    assert str(pickle.loads(pickle.dumps(caught.value))) == (
        "NPU 3 is out of memory: 2 MiB requested for the variables, "
        "but 1 MiB of 4 MiB is free (3 MiB in use)."
    )
    assert memory.used == 0


def test_a_size_must_be_a_count():
    with pytest.raises(ValueError, match="-1"):
        DeviceMemory(0, 10).reserve(-1, "x")
    with pytest.raises(TypeError):
        DeviceMemory(0, 10).reserve(1.5, "x")


def test_finalizers_release_in_the_middle_of_other_calls():
    memory = DeviceMemory(0, 2**30)

    class Owner:
        def __init__(self):
            self.cycle = self
            weakref.finalize(self, memory.reserve(7, "garbage").release)

    def churn(_):
        for _ in range(500):
            Owner()
            memory.reservations()

    thresholds = gc.get_threshold()
    gc.set_threshold(3, 10, 10**6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(churn, range(4)))
    finally:
        gc.set_threshold(*thresholds)
    gc.collect()
    assert (memory.used, memory.reservations()) == (0, [])
