"""Explains a checkpoint that lacks what a saver asks for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import count
from npu_bridge.compat.tf1 import internals

_MOST_SHOWN = 6


@contextlib.contextmanager
def explained(saver: tf.train.Saver, session: Any, path: str) -> Iterator[None]:
    """Add the missing and the unused keys to a failed restore's error, which names only one."""
    try:
        yield
    except tf.errors.NotFoundError as error:
        try:
            found = {name for name, _ in tf.train.list_variables(path)}
        except (tf.errors.OpError, ValueError):
            raise error from None
        wanted = internals.keys_restored_by(saver, session.graph)
        if missing := wanted - found:
            message = f"{_comparison(missing, found - wanted, wanted & found)}\n\n{error.message}"
            raise type(error)(error.node_def, None, message) from None
        raise


def _comparison(missing: set[str], unused: set[str], shared: set[str]) -> str:
    text = f"The checkpoint lacks {_examples(missing, shared)}."
    if unused:
        text += f" It holds {_examples(unused, shared)}, which this graph does not ask for."
    if any(name.rpartition("/")[0] in shared for name in missing):
        text += (
            " Slots such as these belong to one optimizer. To change it, keep only the weights: "
            "warm_start_from with a new model_dir, or a Saver of the model's variables."
        )
    return text


def _examples(names: set[str], variables: set[str]) -> str:
    """List a few of `names`, with only one example of each kind of slot."""
    kinds: dict[str, str] = {}
    for name in sorted(names):
        owner, _, slot = name.rpartition("/")
        kinds.setdefault(f"/{slot}" if owner in variables else name, name)
    shown = [kinds[kind] for kind in sorted(kinds)][:_MOST_SHOWN]
    more = f" and {count(len(names) - len(shown), 'other')}" * (len(names) > len(shown))
    return ", ".join(shown) + more
