"""Maps a function over items on all cores, in processes that share what is in memory already."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

#: In a worker: the function, which it inherits, since pickling it would copy the whole project.
_work: Callable[[Any], Any]


def forked_map(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    workers = min(len(os.sched_getaffinity(0)), len(items))
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(workers, context, _start_worker, (function,)) as pool:
        return list(pool.map(_call, items))


def _start_worker(function: Callable[[Any], Any]) -> None:
    global _work
    _work = function
    gc.freeze()  # Else each collection would walk all that it has inherited.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _call(item: Any) -> Any:
    return _work(item)
