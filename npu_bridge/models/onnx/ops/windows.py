"""The geometry of a sliding window, which convolutions and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show
from npu_bridge.models.onnx.node import Node, UnsupportedError
from npu_bridge.models.onnx.ops.dimensions import Size, larger, sizes_of

#: What is added before and after each spatial axis.
Pads = list[tuple[Size, Size]]


class Window(NamedTuple):
    kernel: list[int]
    strides: list[int]
    dilations: list[int]

    @classmethod
    def of(cls, node: Node, kernel: Sequence[int]) -> Window:
        ones = [1] * len(kernel)
        window = cls(
            list(kernel), node.attribute("strides", ones), node.attribute("dilations", ones)
        )
        for name, values in window._asdict().items():
            if len(values) != len(kernel) or min(values) < 1:
                raise ValueError(f"{name} must be {len(kernel)} positive numbers, not {values}")
        return window

    @property
    def rank(self) -> int:
        return len(self.kernel)

    @property
    def spans(self) -> list[int]:
        """The kernel's sizes with the gaps that dilation leaves."""
        return [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True)]

    @property
    def is_dilated(self) -> bool:
        return self.spans != self.kernel

    def flat(self) -> Window:
        """Give a window of one axis as one of two, for data with a height of 1."""
        return Window(*([1, *values] for values in self))

    def pads(self, node: Node, x: tf.Tensor) -> Pads:
        """Give the padding that `node` asks for around `x`, which has its channels first."""
        mode = auto_pad(node)
        if not mode.startswith("SAME"):
            return given_pads(node, self.rank)
        axes = zip(sizes_of(x)[2:], self.strides, self.spans, strict=True)
        return [
            halves(span - 1 if stride == 1 else larger(span - 1 - (size - 1) % stride, 0), mode)
            for size, stride, span in axes
        ]


def auto_pad(node: Node) -> str:
    mode: str = node.attribute("auto_pad") or "NOTSET"
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise UnsupportedError(f"auto_pad={show(mode)}")
    if mode != "NOTSET" and any(node.attribute("pads", ())):
        raise UnsupportedError(f"both pads and auto_pad={show(mode)}")
    return mode


def given_pads(node: Node, rank: int) -> Pads:
    pads = node.attribute("pads", [0] * 2 * rank)
    if len(pads) != 2 * rank or min(pads) < 0:
        raise ValueError(f"pads must be {2 * rank} numbers from 0 up, not {pads}")
    return list(zip(pads[:rank], pads[rank:], strict=True))


def halves(total: Size, mode: str) -> tuple[Size, Size]:
    """Split padding in two. Under SAME_UPPER an odd one goes to the end, else to the start."""
    half = total // 2
    return (half, total - half) if mode == "SAME_UPPER" else (total - half, half)


def is_fixed(pads: Pads) -> bool:
    return all(isinstance(pad, int) for pair in pads for pad in pair)


def is_zero(pads: Pads) -> bool:
    return is_fixed(pads) and not any(map(any, pads))


def padded(x: tf.Tensor, pads: Pads, value: float = 0) -> tf.Tensor:
    """Pad the spatial axes of `x`, which has its channels last."""
    if is_zero(pads):
        return x
    return tf.pad(x, [[0, 0], *map(list, pads), [0, 0]], constant_values=value)


def channels_last(x: tf.Tensor, rank: int) -> tf.Tensor:
    """Move the channels of `x`, which has `rank` spatial axes."""
    return tf.transpose(x, [0, *range(2, rank + 2), 1])


def channels_first(x: tf.Tensor, rank: int) -> tf.Tensor:
    return tf.transpose(x, [0, rank + 1, *range(1, rank + 1)])
