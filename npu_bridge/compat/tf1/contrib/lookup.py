"""``tf.contrib.lookup``. The vocabulary is called ``mapping`` here."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import lookup_ops as _ops
from tensorflow.python.ops.lookup_ops import FastHashSpec, HasherSpec, LookupInterface

from npu_bridge.compat.tf1 import contrib_names

SUBMODULES = {"lookup_ops": __name__}

globals().update(contrib_names.found_in("lookup", _ops))


def index_table_from_tensor(
    mapping: Any,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    dtype: tf.DType = tf.string,
    name: str | None = None,
) -> LookupInterface:
    return _ops.index_table_from_tensor(
        mapping, num_oov_buckets, default_value, hasher_spec, dtype, name
    )


def index_to_string_table_from_tensor(
    mapping: Any, default_value: str = "UNK", name: str | None = None
) -> LookupInterface:
    return _ops.index_to_string_table_from_tensor(mapping, default_value, name)


string_to_index_table_from_file = _ops.index_table_from_file
string_to_index_table_from_tensor = index_table_from_tensor


def string_to_index(
    tensor: Any, mapping: Any, default_value: int = -1, name: str | None = None
) -> tf.Tensor:
    table = index_table_from_tensor(mapping, default_value=default_value, name=name)
    return table.lookup(tensor)


def index_to_string(
    tensor: Any, mapping: Any, default_value: str = "UNK", name: str | None = None
) -> tf.Tensor:
    return index_to_string_table_from_tensor(mapping, default_value, name).lookup(tensor)
