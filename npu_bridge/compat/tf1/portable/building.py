"""Builds 1.15's ops where today's functions build newer ones that take other inputs.

Each function here stands in for a stock one, which it gets as its first argument.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.compat import compat
from tensorflow.python.ops import gen_experimental_dataset_ops as dataset_ops
from tensorflow.python.ops import (
    gen_image_ops,
    gen_math_ops,
    gen_nn_ops,
    gen_parsing_ops,
    gen_sparse_ops,
)

from npu_bridge.compat.patches import wrap

Stock = Callable[..., Any]

#: TensorFlow still has the older form of these, and chooses by the date of the newer: the gradient
#: of a sparse segment sum, and a sparse embedding's lookup.
_DATES_OF_NEWER_OPS = {(2021, 6, 10), (2023, 9, 26)}


def _parse_example(stock: Stock, serialized: tf.Tensor, names: Any, **given: Any) -> Any:
    rank, has_names = serialized.shape.rank, not isinstance(names, list) or bool(names)
    if given["ragged_keys"] or not (rank == 1 or (rank == 0 and not has_names)):
        return stock(serialized, names, **given)
    shared = ("sparse_keys", "dense_keys", "dense_defaults", "sparse_types", "dense_shapes", "name")
    older = {name: given[name] for name in shared}
    if rank == 1:
        parsed = gen_parsing_ops.parse_example(serialized, names, **older)
    else:
        parsed = gen_parsing_ops.parse_single_example(
            serialized, num_sparse=given["num_sparse"], **older
        )
    return (*parsed, [], [])


def _parse_sequence_example(stock: Stock, serialized: tf.Tensor, **given: Any) -> Any:
    rank = serialized.shape.rank
    if given["context_ragged_keys"] or given["feature_list_ragged_keys"] or rank not in (0, 1):
        return stock(serialized, **given)
    parse = gen_parsing_ops.parse_single_sequence_example
    if rank == 1:
        parse = gen_parsing_ops.parse_sequence_example
    elif isinstance(given["debug_name"], list):
        given["debug_name"] = ""
    keys, optional = given["feature_list_dense_keys"], "feature_list_dense_missing_assumed_empty"
    given[optional] = [key for key, flag in zip(keys, given[optional], strict=True) if flag]
    given["Ncontext_dense"] = len(given["context_dense_keys"])
    taken = inspect.signature(parse).parameters
    parsed = parse(serialized, **{name: given[name] for name in given if name in taken})
    lengths = parsed[8] if rank == 1 else []  # Those of a single example are not read.
    return (*parsed[:4], [], [], *parsed[4:8], lengths, [], [], [])


def _with_int32_segments(stock: Stock, *args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(stock).bind(*args, **kwargs)
    segments = call.arguments["segment_ids"]
    if getattr(segments, "dtype", None) in (tf.int64, "int64"):
        call.arguments["segment_ids"] = tf.cast(segments, tf.int32)
    return stock(*call.args, **call.kwargs)


def _forward_compatible(stock: Stock, year: int, month: int, day: int) -> bool:
    return (year, month, day) not in _DATES_OF_NEWER_OPS and stock(year, month, day)


def _parallel_interleave(stock: Stock, *args: Any, deterministic: str, **kwargs: Any) -> Any:
    *first, output_buffer, input_buffer = args
    sloppy = deterministic == "false"
    return dataset_ops.parallel_interleave_dataset(
        *first, sloppy, output_buffer, input_buffer, **kwargs
    )


def _bincount(stock: Stock, input: tf.Tensor, size: Any, weights: Any, **given: Any) -> Any:
    if given.get("binary_output") or input.shape.rank != 1 or input.dtype != tf.int32:
        return stock(input, size, weights, **given)
    return gen_math_ops.bincount(input, size, weights)


def _sparse_cross(stock: Stock, sep: tf.Tensor, **given: Any) -> Any:
    if tf.get_static_value(sep) != b"_X_":
        return stock(sep=sep, **given)
    for name in ("values", "dense_inputs"):
        given[name] = [x if x.dtype == tf.string else tf.as_string(x) for x in given[name]]
    unhashed = {"hashed_output": False, "num_buckets": 0, "hash_key": 0}
    return gen_sparse_ops.sparse_cross(
        **given, **unhashed, out_type=tf.string, internal_type=tf.string
    )


def _decode_image(stock: Stock, contents: Any, channels: int, dtype: Any, **given: Any) -> Any:
    """Choose the decoder by the file's first bytes."""
    if dtype not in (tf.uint8, tf.float32):
        return stock(contents, channels, dtype, **given)

    def gif() -> tf.Tensor:
        refusal = [f"A GIF has 3 channels, but channels is {channels}."]
        with tf.control_dependencies([] if channels in (0, 3) else [tf.Assert(False, refusal)]):
            frames = tf.io.decode_gif(contents)
        return frames if given["expand_animations"] else frames[0]

    def converted(decode: Callable[[], tf.Tensor]) -> Callable[[], tf.Tensor]:
        return lambda: tf.image.convert_image_dtype(decode(), dtype)

    depth = tf.uint8 if dtype == tf.uint8 else tf.uint16
    decoders = {
        b"\x89PNG": lambda: tf.io.decode_png(contents, channels, depth),
        b"GIF8": gif,
        b"BM": lambda: tf.io.decode_bmp(contents, channels),
    }
    cases = [
        (tf.equal(tf.strings.substr(contents, 0, len(start)), start), converted(decode))
        for start, decode in decoders.items()
    ]
    return tf.case(cases, converted(lambda: tf.io.decode_jpeg(contents, channels)))


def _fused_batch_norm(stock: Stock, *args: Any, **kwargs: Any) -> Any:
    """Pass no moving statistics to an op that ignores them. The kernel of 1.15 refuses them."""
    call = inspect.signature(stock).bind(*args, **kwargs)
    call.apply_defaults()
    given = call.arguments
    if given["is_training"] and given["exponential_avg_factor"] in (None, 1):
        for name in ("mean", "variance"):
            if not (tf.is_tensor(given[name]) and given[name].shape.num_elements() == 0):
                given[name] = tf.constant([])
    return stock(*call.args, **call.kwargs)


def _build_batch_norm(stock: Stock, layer: Any, input_shape: Any) -> None:
    """Fuse no volumes, as in 1.15, whose fused op has four axes."""
    if not layer._USE_V2_BEHAVIOR and tf.TensorShape(input_shape).rank == 5:
        layer.fused = False
    stock(layer, input_shape)


def _never(stock: Stock, *args: Any) -> bool:
    return False


def _in_graph_mode(ours: Stock, stock: Stock, /, *args: Any, **kwargs: Any) -> Any:
    if tf.executing_eagerly_outside_functions():
        return stock(*args, **kwargs)
    return ours(stock, *args, **kwargs)


def build_older_ops() -> None:
    from tf_keras.src.layers.normalization.batch_normalization import BatchNormalizationBase

    table: list[tuple[Any, str, Stock]] = [
        (gen_parsing_ops, "parse_example_v2", _parse_example),
        (gen_parsing_ops, "parse_sequence_example_v2", _parse_sequence_example),
        (compat, "forward_compatible", _forward_compatible),
        (gen_nn_ops, "fused_batch_norm_v3", _fused_batch_norm),
        (dataset_ops, "legacy_parallel_interleave_dataset_v2", _parallel_interleave),
        (gen_image_ops, "decode_image", _decode_image),
        (gen_math_ops, "dense_bincount", _bincount),
        (gen_sparse_ops, "sparse_cross_v2", _sparse_cross),
        (BatchNormalizationBase, "build", _build_batch_norm),
        # It would be fused with channels first, for which 1.15 has no CPU kernel.
        (tf.keras.layers.LayerNormalization, "_fused_can_be_used", _never),
    ]
    table += [
        (gen_math_ops, f"sparse_segment_{reduction}{suffix}", _with_int32_segments)
        for reduction in ("sum", "mean", "sqrt_n")
        for suffix in ("", "_with_num_segments")
    ]
    for owner, name, ours in table:
        wrap(owner, name, functools.partial(_in_graph_mode, ours))
