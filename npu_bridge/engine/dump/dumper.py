"""Chooses the steps and the ops that one session dumps."""

from __future__ import annotations

import functools
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from npu_bridge import log
from npu_bridge.engine.dump.operands import is_computing, operands_of
from npu_bridge.engine.dump.overflow import OverflowTest, overflow_test
from npu_bridge.engine.dump.taps import Taps, Values
from npu_bridge.engine.dump.writer import Destination, StepWriter
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import node_name
from npu_bridge.options import Options
from npu_bridge.options.messages import show

#: A loss scale that is backing off overflows the same ops step after step.
MAX_OVERFLOWS_PER_OP = 10

_serials = itertools.count()


class Dumper:
    """One kind of dump: that of ``enable_dump``, or if `only_overflows`, ``enable_dump_debug``."""

    def __init__(
        self, mirror: Mirror, options: Options, device_id: int, *, only_overflows: bool
    ) -> None:
        self._mirror = mirror
        self._options = options
        self._only_overflows = only_overflows
        self._steps = _step_ranges(None if only_overflows else options.dump_step)
        self._layers = {
            node_name(word) for word in re.findall(r"[^\s,]+", options.dump_layer or "")
        }
        self._overflows: dict[str, set[int]] = defaultdict(set)
        self._destination = Destination(
            Path(options.dump_path or "").absolute(),
            "overflow" if only_overflows else "dump",
            device_id,
            saves_tensors=options.dump_data == "tensor",
        )

    def tap(self, feeds: Collection[str], needed: Collection[str], next_step: int) -> Taps | None:
        """Add the taps for a plan. None if it will never have anything to dump."""
        if self._destination.has_failed or all(steps.stop <= next_step for steps in self._steps):
            return None
        taps = Taps(self._mirror, needed, next(_serials))
        for name in self._chosen_ops(needed):
            operands = list(operands_of(self._mirror, name, feeds, needed))
            if not self._only_overflows:
                if chosen := [k for k in operands if self._options.dump_mode in (k.side, "all")]:
                    taps.add(name, chosen)
            elif test := overflow_test(self._mirror, name, operands, self._options.dump_debug_mode):
                operands = list(dict.fromkeys([*operands, *test.rounded]))
                taps.add(name, operands, functools.partial(self._is_new_overflow, name, test))
        taps.install()
        return taps if taps.targets else None

    def writer_for(self, step: int) -> StepWriter | None:
        """None if `step` is not to be dumped."""
        is_due = any(step in steps for steps in self._steps) and not self._destination.has_failed
        return StepWriter(self._destination, step) if is_due else None

    def _chosen_ops(self, needed: Collection[str]) -> list[str]:
        originals = self._mirror.originals
        for layer in sorted(self._layers):
            if layer not in originals:
                log.warn_once(f"dump_layer names {show(layer)}, which is no op of the graph.")
            elif not is_computing(originals[layer]) or originals[layer].op == "Placeholder":
                log.warn_once(
                    f"dump_layer names {show(layer)}, a {originals[layer].op}, which computes "
                    "nothing. Name an op that takes it, and dump that op's inputs."
                )
        return [
            name
            for name, node in originals.items()
            if name in needed and is_computing(node) and (not self._layers or name in self._layers)
        ]

    def _is_new_overflow(self, name: str, test: OverflowTest, step: int, values: Values) -> bool:
        steps = self._overflows[name]
        if (step not in steps and len(steps) >= MAX_OVERFLOWS_PER_OP) or not test.is_met(values):
            return False
        steps.add(step)
        return True


def _step_ranges(text: str | None) -> list[range]:
    if text is None:
        return [range(sys.maxsize)]
    bounds = (item.split("-") for item in text.split("|"))
    return [range(int(ends[0]), int(ends[-1]) + 1) for ends in bounds]
