"""Builds ops as a script would, or as the reference: with each rounding spelled out.

The reference follows docs/precision.md, and shares no code with the engine.
"""

import contextlib
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np
import tensorflow as tf

FOLLOWS, NARROW, WIDE = range(3)
#: What a mode lowers, and to which type.
MODES = {
    "force_fp32": ("inputs", np.float16),
    "allow_fp32_to_fp16": ("white", np.float16),
    "allow_fp32_to_bf16": ("white", ml_dtypes.bfloat16),
    "allow_mix_precision": ("grey", np.float16),
    "allow_mix_precision_bf16": ("grey", ml_dtypes.bfloat16),
    "force_fp16": ("black", np.float16),
}
#: Here rounding is a pair of casts, whose gradient rounds the backward pass as the device does.
MODES_WITH_GRADIENTS = ("allow_fp32_to_fp16", "allow_fp32_to_bf16")


@dataclass(frozen=True)
class Value:
    tensor: object
    #: What a store takes in its place, if that is another tensor.
    unrounded: object = None
    width: int = FOLLOWS
    is_rounded: bool = False
    varies: bool = False
    is_live: bool = False
    has_state: bool = False
    is_variable: bool = False
    is_after_cube: bool = False
    mask: float = 0

    @property
    def stored(self):
        return self.tensor if self.unrounded is None else self.unrounded

    def like(self, tensor, unrounded):
        return replace(self, tensor=tensor, unrounded=None if self.unrounded is None else unrounded)


def data(tensor):
    return Value(tensor, width=WIDE, varies=True, is_live=True)


def joined(values):
    """What is known of a tensor that is one of `values`. It has no tensors yet."""
    first, flags = values[0], ("varies", "is_live", "has_state", "is_after_cube")
    twins = [value for value in values if value.unrounded is not None]
    is_after_cube = any(value.is_after_cube for value in values)
    return replace(
        first,
        **{flag: any(getattr(value, flag) for value in values) for flag in flags},
        tensor=None,
        unrounded=any(twin.is_after_cube or not is_after_cube for twin in twins) or None,
        width=max(value.width for value in values),
        is_rounded=all(value.is_rounded for value in values),
        is_variable=all(value.is_variable for value in values),
        mask=max(value.mask for value in values),
    )


def declared_float16(product, *operands, on_device):
    """Take a product in float16, and give it as float32. The device sums it in float32."""
    halves = [tf.cast(operand, tf.float16) for operand in operands]
    if on_device:
        return tf.cast(product(*halves), tf.float32)
    total = product(*(tf.cast(half, tf.float32) for half in halves))
    return tf.cast(tf.cast(total, tf.float16), tf.float32)


class Arithmetic:
    def __init__(self, mode=None, gives_inf=False, *, on_device):
        """Off the device, this is the reference."""
        self.on_device, mode = on_device, None if on_device else mode
        self.reach, self.dtype = MODES.get(mode, (None, np.float16))
        self.largest = float(ml_dtypes.finfo(self.dtype).max)
        self.gives_inf = gives_inf
        self.has_overflowed = False
        self.is_dry = False

    @contextlib.contextmanager
    def dry(self):
        """Work out what is known of values, and build nothing."""
        before, self.is_dry = self.is_dry, True
        yield
        self.is_dry = before

    def build(self, function, *tensors):
        return True if self.is_dry else function(*tensors)

    def constant(self, array):
        largest = float(np.abs(np.float32(array)).max())
        tensor = self.build(tf.constant, array, tf.float32)
        return Value(tensor, mask=largest if largest >= self.largest else 0)

    def variable(self, variable):
        kind = {"is_live" if variable.trainable else "has_state": True}
        tensor = self.build(tf.convert_to_tensor, variable)
        return Value(tensor, varies=True, is_variable=True, **kind)

    def move(self, function, value, index=None):
        """`index` is a tensor of the model's input."""
        unrounded = value.unrounded is not None and self.build(function, value.unrounded)
        moved = value.like(self.build(function, value.tensor), unrounded)
        return moved if index is None else replace(moved, varies=True, is_live=True)

    def apply(
        self,
        colour,
        function,
        *values,
        condition=None,
        is_sum=False,
        carries_mask=False,
        is_test=False,
    ):
        """`colour` is the op's list. A test gives truth values, which are not rounded."""
        inputs = [*([condition] if condition else []), *values]
        flags = ("varies", "is_live", "has_state", "is_after_cube")
        result = Value(None, **{f: any(getattr(value, f) for value in inputs) for f in flags})
        if colour == "white":
            result = replace(result, is_live=True, is_after_cube=True)
        if is_sum or carries_mask:
            result = replace(result, mask=max(value.mask for value in inputs))
        is_lowered = result.is_live and self._lowers(colour, values)

        continues_state = any(v.has_state and not v.is_live for v in values)
        continues_twin = any(v.unrounded is not None and v.is_after_cube for v in inputs)
        is_twinned = is_lowered or any(value.unrounded is not None for value in inputs)
        is_update = not result.is_after_cube or continues_state or continues_twin
        if is_twinned and is_update and colour != "white":
            result = replace(result, unrounded=self.build(function, *(v.stored for v in inputs)))

        keeps_result = is_test or (self.reach == "inputs" and colour == "white")
        if is_lowered:
            operands = (function, condition, values, result, is_sum, keeps_result)
            result = replace(result, tensor=self.build(self._lowered, *operands))
            if not keeps_result:
                return replace(result, width=NARROW, is_rounded=True)
        else:
            result = replace(result, tensor=self.build(function, *(v.tensor for v in inputs)))
        follows = all(v.width == FOLLOWS and not v.is_variable for v in inputs)
        is_wide = result.is_live and (colour == "white" or not follows)
        return replace(result, width=WIDE if is_wide else FOLLOWS)

    def round_array(self, array, is_silent=False):
        with np.errstate(all="ignore"):
            rounded = np.float32(array).astype(self.dtype).astype(np.float32)
        overflows = np.isinf(rounded) & np.isfinite(array)
        reported = overflows & ~np.asarray(is_silent)
        self.has_overflowed |= bool(reported.any())
        clamped = overflows & ~reported if self.gives_inf else overflows
        return np.where(clamped, np.float32(np.copysign(self.largest, rounded)), rounded)

    def _lowers(self, colour, values):
        if colour == "grey" and self.reach == "grey":
            return max(value.width for value in values) == NARROW
        return self.reach is not None and (
            colour in ("white", "16 bits only") or self.reach == "black"
        )

    def _lowered(self, function, condition, values, result, is_sum, keeps_result):
        operands, is_masked = [], False
        for value in values:
            is_mask = is_sum and value.mask and tf.equal(tf.abs(value.tensor), value.mask)
            operands.append(self._round(value.tensor, value.varies, is_mask))
            if is_sum and value.mask:
                is_masked = tf.logical_or(is_masked, tf.equal(tf.abs(operands[-1]), self.largest))
        total = function(*([condition.tensor] if condition else []), *operands)
        return total if keeps_result else self._round(total, result.varies, is_masked)

    def _round(self, tensor, varies, is_mask):
        if self.gives_inf:
            kept = tensor if varies else tf.clip_by_value(tensor, -self.largest, self.largest)
            kept = kept if varies else tf.where(tf.abs(tensor) < np.inf, kept, tensor)
            rounded = tf.cast(tf.cast(kept, self.dtype), tf.float32)
            # Its gradient sums a sparse one's rows, which the casts would round one by one.
            return tf.reshape(rounded, tf.shape(rounded))
        is_silent = tf.cast(is_mask if varies else True, tf.bool)
        rounded = tf.py_func(self.round_array, [tensor, is_silent], tf.float32)
        rounded.set_shape(tensor.shape)
        return rounded
