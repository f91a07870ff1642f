"""Data that goes with the ranks' headers, in room that earlier collectives have decided."""

import pytest


@pytest.mark.parametrize("size", [2, 3])
def test_any_sequence_gives_the_right_result_or_error(by_hand, rank_script, size):
    """Steps repeat, and so have room. Now and then one rank departs from the others."""
    script = rank_script("""
        from npu_bridge.distributed.errors import CollectiveError, PeerLeft
        rng = np.random.default_rng(0)  # The same draws on all ranks.
        REDUCTIONS = {"sum": np.sum, "prod": np.prod, "min": np.min, "max": np.max}

        def draw():
            kind = rng.choice([*REDUCTIONS, "allgather", "broadcast"])
            count = rng.choice([0, 1, 17, 5000, 20_000, 1_100_000], p=[0.19] * 5 + [0.05])
            return kind, count, rng.choice(["float32", "float16", "int8", "int16", "int64"])

        def run(kind, arrays):
            if kind in REDUCTIONS:
                return collective("allreduce", *arrays, reduction=kind)
            return collective(kind, *arrays, root=1)

        def check(kind, count, dtype):
            extra = rng.integers(0, 40, SIZE) * (kind == "allgather")
            firsts = [rng.integers(-3, 4, count + more, np.int8).astype(dtype) for more in extra]
            seconds = rng.integers(-3, 4, (SIZE, 3, 2)).astype(dtype)
            if seconds.dtype.kind == "f":
                seconds[rng.integers(SIZE), 0, 0] = np.nan
            found = run(kind, [firsts[RANK], seconds[RANK]])
            for ours, each in zip(found, (firsts, seconds), strict=True):
                if kind in REDUCTIONS:
                    wanted = REDUCTIONS[kind](each, 0).astype(dtype)
                else:
                    wanted = each[1] if kind == "broadcast" else np.concatenate(each)
                np.testing.assert_array_equal(ours, wanted, strict=True)

        def fails(error, text, kind, count, dtype):
            try:
                run(kind, [np.ones((1, count), dtype)])
            except error as raised:
                return text in str(raised)

        for _ in range(15):
            step = [draw() for _ in range(3)]
            for usual in step * 4:
                other, odd = draw(), rng.integers(5 * SIZE)
                if odd < SIZE and other != usual:
                    mine = other if odd == RANK else usual
                    assert fails(CollectiveError, "The ranks disagree", *mine)
                check(*usual)

        for _ in range(3):
            total([1] * 100)
        assert RANK == 0 or all(fails(PeerLeft, "ended on rank 0", *usual) for usual in step)
        collective("leave")
        assert total(1) == SIZE
    """)
    assert by_hand(script, size) == [(0, "")] * size


def test_a_repeated_collective_takes_one_call_to_gloo(by_hand, rank_script):
    script = rank_script("""
        from unittest import mock
        from npu_bridge.distributed.link import Link

        def step():
            total(np.ones(100_000))
            collective("allgather", np.ones((50 + RANK, 8)), np.arange(50 + RANK))

        step(), step()
        with mock.patch.object(Link, "call", autospec=True, side_effect=Link.call) as call:
            step()
        print(call.call_count)
    """)
    assert by_hand(script, 2) == [(0, "2\n")] * 2
