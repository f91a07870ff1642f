"""What one run asks of a graph."""

from __future__ import annotations

from typing import NamedTuple


class Signature(NamedTuple):
    """Names of the tensors fed, the tensors fetched and the ops run. The key of a plan."""

    feeds: tuple[str, ...] = ()
    fetches: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    #: A serialized ``RunOptions``.
    run_options: bytes = b""
