"""What a program saw on one side, and the comparison of two sides."""

from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

#: The rounding of a reordered sum, against the largest finite value in the array.
TOLERANCE = 1e-5


@dataclass(kw_only=True)
class Notes:
    notes: list = field(default_factory=list)

    def note(self, label, function, *args, **kwargs):
        """Gives the result, or None after an error."""
        try:
            result = function(*args, **kwargs)
        except tf.errors.OpError as error:
            self.notes.append((label, type(error).__name__, error.message))
            return None
        self.notes.append((label, [np.array(leaf) for leaf in tf.nest.flatten(result)], ""))
        return result


def first_difference(stock, device):
    """None if the two sides agree."""
    for index, (expected, actual) in enumerate(zip(stock.notes, device.notes, strict=False)):
        if not _agree(expected[1], actual[1]):
            return f"note {index}, {expected[0]}:\nstock  {expected[1:]}\ndevice {actual[1:]}"
    counts = len(stock.notes), len(device.notes)
    return None if counts[0] == counts[1] > 0 else f"the sides have {counts} notes"


def _agree(expected, actual):
    if isinstance(expected, str) or isinstance(actual, str):
        return isinstance(expected, str) == isinstance(actual, str) and expected == actual
    return len(expected) == len(actual) and all(map(_are_equal, expected, actual))


def _are_equal(expected, actual):
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(expected, actual)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(actual, expected, 0, TOLERANCE * float(scale), equal_nan=True)
