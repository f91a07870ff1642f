"""What 1.15's ``tf.contrib`` had, so that a script can import a name that it never calls.

Each row of contrib_names.tsv is a module and its entries. A package with none needs no row.

- ``name``: a function or class of its own;
- ``name=``: the one that the top module, such as ``rnn``, has under that name;
- ``name=tf.path``: one of the core API;
- ``name>module``: another module of contrib.
"""

from __future__ import annotations

import functools
import importlib
import operator
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import tensorflow as tf

ROOT = "tensorflow.contrib"

_NOW_IN_CORE = "autograph distribute image lookup losses metrics nn signal summary"
_SERVICES = "local files, read through tf.data"
#: What to use in place of a module's names.
_REPLACEMENTS = {
    **dict.fromkeys(("bigtable", "cloud", "hadoop", "ignite", "kafka", "kinesis"), _SERVICES),
    **dict.fromkeys(("bayesflow", "distributions"), "the package tensorflow-probability"),
    **dict.fromkeys(("estimator", "learn", "linear_optimizer"), "tf.estimator"),
    **dict.fromkeys(("boosted_trees", "factorization", "tensor_forest"), "scikit-learn"),
    **dict.fromkeys(("cudnn_rnn", "grid_rnn", "recurrent", "rnn"), "tf.nn.rnn_cell"),
    **dict.fromkeys(("opt", "optimizer_v2"), "an optimizer of tf.train"),
    **dict.fromkeys(("feature_column", "layers"), "tf.layers or tf.feature_column"),
    "data": "tf.data.experimental",
    "eager": "tf.enable_eager_execution and tf.GradientTape",
    "tpu": "NPUEstimator",
    **{name: f"tf.{name}" for name in _NOW_IN_CORE.split()},
}


class NotProvided(type):
    """The type of a placeholder for a missing name. A script may subclass it, but not call it."""

    path: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        replacement = _REPLACEMENTS.get(cls.path.split(".")[2], "the ops of core TensorFlow")
        raise NotImplementedError(
            f"npu_bridge does not provide {cls.path}. Use {replacement} instead. "
            "See docs/compatibility.md."
        )


@functools.cache
def _rows() -> dict[str, str]:
    lines = Path(__file__).with_suffix(".tsv").read_text("utf-8").splitlines()[1:]
    return {f"{ROOT}.{path}": entries for path, _, entries in (s.partition("\t") for s in lines)}


def modules() -> list[str]:
    return list(_rows())


@functools.cache
def entries(module: str) -> dict[str, str]:
    """Map each name of `module` to the rest of its entry."""
    return dict(re.findall(r"(\w+)(\S*)", _rows().get(module, "")))


def found_in(module: str, owner: object) -> dict[str, Any]:
    """The members of `owner` that have the name of one of ``tf.contrib.<module>``'s own."""
    own = (name for name, rest in entries(f"{ROOT}.{module}").items() if not rest)
    return {name: getattr(owner, name) for name in own if hasattr(owner, name)}


@functools.cache
def member(module: str, name: str) -> Any:
    rest = entries(module)[name]
    if rest.startswith(">"):
        return importlib.import_module(f"{ROOT}.{rest[1:]}")
    with suppress(AttributeError):
        if rest == "=":
            return getattr(getattr(tf.contrib, module.split(".")[2]), name)
        if rest:
            return operator.attrgetter(rest.removeprefix("=tf."))(tf)
    return NotProvided(name, (), {"path": f"{module}.{name}", "__module__": module})
