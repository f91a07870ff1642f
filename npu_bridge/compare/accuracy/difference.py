"""How far a tensor is from its reference."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: Of float16: the largest value, the least that rounds to inf, and the least with all its digits.
LARGEST, TOO_LARGE, LEAST_NORMAL = 65504.0, 65520.0, 2.0**-14
#: The elements that are worked on at once.
CHUNK = 1 << 18
_MAXIMA = ("peak", "highest", "max_absolute", "max_relative")


@dataclass(slots=True)
class Difference:
    """The difference of two tensors, as sums and maxima that can be added up chunk by chunk.

    All but the counts are over the elements that are finite on both sides.
    """

    size: int = 0
    #: Of the reference.
    total: float = 0.0
    energy: float = 0.0
    peak: float = 0.0
    highest: float = 0.0
    other_energy: float = 0.0
    error_energy: float = 0.0
    #: What float16 would lose of the reference's smallest values.
    flush_energy: float = 0.0
    max_absolute: float = 0.0
    max_relative: float = 0.0
    #: The elements that the reference has beyond float16's range, and the other as its end, or inf.
    overflows: int = 0
    #: Those that are zero, where the reference is too small for float16 but not zero.
    underflows: int = 0
    #: Those that are inf or NaN on one side only, or in different ways.
    non_finite: int = 0
    #: Those of the other tensor that float16 could not hold, and that bfloat16 could not.
    beyond_float16: int = 0
    beyond_bfloat16: int = 0

    @classmethod
    def between(cls, reference: NDArray[Any], other: NDArray[Any]) -> Difference:
        found, flat = cls(), (reference.reshape(-1), other.reshape(-1))
        for start in range(0, reference.size, CHUNK):
            with np.errstate(all="ignore"):
                found.add(_of_chunk(*(values[start : start + CHUNK] for values in flat)))
        return found

    def add(self, other: Difference) -> None:
        for name in _FIELDS:
            pair = getattr(self, name), getattr(other, name)
            setattr(self, name, max(pair) if name in _MAXIMA else sum(pair))

    @property
    def error(self) -> float:
        """The relative error: the L2 norm of the difference, over that of the reference."""
        if self.non_finite or (self.error_energy and not self.energy):
            return math.inf
        return math.sqrt(self.error_energy / self.energy) if self.energy else 0.0

    @property
    def flush_error(self) -> float:
        return math.sqrt(self.flush_energy / self.energy) if self.energy else 0.0

    @property
    def cosine(self) -> float:
        lengths = math.sqrt(self.energy) * math.sqrt(self.other_energy)
        if not lengths:
            return float(self.energy == self.other_energy)
        product = (self.energy + self.other_energy - self.error_energy) / 2
        return min(max(product / lengths, -1.0), 1.0)

    @property
    def typical(self) -> float:
        """The reference's root mean square."""
        return math.sqrt(self.energy / max(self.size, 1))

    @property
    def is_offset(self) -> bool:
        """Whether the reference is one large value, give or take a little."""
        return self.size > 1 and abs(self.total) / self.size > 0.99 * self.typical

    @property
    def is_rounded(self) -> bool:
        """Whether the other tensor has only the digits of a 16-bit type."""
        return not (self.beyond_float16 and self.beyond_bfloat16)


_FIELDS = [field.name for field in fields(Difference)]


def flush_errors(small: NDArray[Any]) -> NDArray[Any]:
    """Return what float16 loses of values up to `LEAST_NORMAL`, where its steps are all alike."""
    return small - np.rint(small * 2.0**24) * 2.0**-24


def _of_chunk(reference: NDArray[Any], other: NDArray[Any]) -> Difference:
    bits = other.astype(np.float32).view(np.uint32)
    found = Difference(
        reference.size,
        beyond_float16=int(np.count_nonzero(bits & 0x1FFF)),
        beyond_bfloat16=int(np.count_nonzero(bits & 0xFFFF)),
    )
    a, b = reference.astype(np.float64), other.astype(np.float64)
    is_finite = np.isfinite(a) & np.isfinite(b)
    if not is_finite.all():
        found.non_finite = int((~is_finite & (a != b) & ~(np.isnan(a) & np.isnan(b))).sum())
        found.overflows = int((np.isfinite(a) & (np.abs(a) >= TOO_LARGE) & ~is_finite).sum())
        a, b = a[is_finite], b[is_finite]
    sizes, errors = np.abs(a), np.abs(a - b)
    is_small = sizes < LEAST_NORMAL
    found.total, found.energy, found.other_energy = float(a.sum()), _energy(a), _energy(b)
    found.error_energy, found.flush_energy = _energy(errors), _energy(flush_errors(a[is_small]))
    found.peak, found.max_absolute = float(sizes.max(initial=0)), float(errors.max(initial=0))
    found.highest = float(a.max(initial=0))
    found.max_relative = float((errors / sizes).max(initial=0, where=sizes > 0))
    found.overflows += int(((sizes >= TOO_LARGE) & (np.abs(b) == LARGEST)).sum())
    found.underflows = int((is_small & (sizes > 0) & (b == 0)).sum())
    return found


def _energy(values: NDArray[np.float64]) -> float:
    # Not np.dot, whose threads would compete with TensorFlow's.
    return min(float(np.einsum("i,i", values, values)), 1e300)
