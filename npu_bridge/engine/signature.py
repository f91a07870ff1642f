"""What one run asks of a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Signature(NamedTuple):
    """Names of the tensors fed, the tensors fetched and the ops run. The key of a plan."""

    feeds: tuple[str, ...] = ()
    fetches: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    #: A serialized ``RunOptions``.
    run_options: bytes = b""
    #: Pairs of tensors, of which the first is used in place of the second.
    connections: tuple[tuple[str, str], ...] = ()


#: Takes the values fed and a buffer for ``RunMetadata``, and gives the values fetched.
Step = Callable[[Sequence[Any], Any], list[Any]]
