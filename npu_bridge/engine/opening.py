"""Opens the engine's sessions, and lets ``check`` open them in its own way."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.engine.session import DeviceSession
from npu_bridge.options import Options, from_config_proto

#: Takes the arguments of `open_session`, all by keyword.
Opener = Callable[..., DeviceSession | None]
_openers: list[Opener] = []


def open_session(
    graph: tf.Graph,
    options: Options | None = None,
    config: tf.ConfigProto | None = None,
    **settings: Any,
) -> DeviceSession | None:
    """Open a `DeviceSession` with `options`, or those in `config`. None if there are neither."""
    if _openers:
        return _openers[-1](graph=graph, options=options, config=config, **settings)
    options = options or from_config_proto(config)
    return None if options is None else DeviceSession(graph, options, config, **settings)


@contextmanager
def opening_with(opener: Opener) -> Iterator[None]:
    """Let `opener` open each session meanwhile, for scripts and for loaded models alike."""
    _openers.append(opener)
    try:
        yield
    finally:
        _openers.remove(opener)


def is_being_checked() -> bool:
    """Whether ``check`` opens the sessions, through `opening_with`."""
    return bool(_openers)
