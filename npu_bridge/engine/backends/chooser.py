"""Gives each signature of a session its way of running."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from npu_bridge.engine import op_lists
from npu_bridge.engine.backends import names
from npu_bridge.engine.backends.trials import Outlook, TunedStep
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.roles import Role
from npu_bridge.engine.signature import Signature, Step

_MAX_TUNED = 64


class Chooser:
    def __init__(
        self,
        mirror: Mirror,
        planning: AbstractContextManager[Any],
        is_deterministic: bool,
        tunes: bool = True,
    ) -> None:
        self.outlook = Outlook()
        self._mirror = mirror
        self._planning = planning
        self._is_deterministic = is_deterministic
        self._tunes = tunes
        # Timing would make the choice vary, and so would the order of racing ops the results.
        self._forced = names.forced_backend() or (names.CALLER if is_deterministic else None)
        self._tuned: dict[Signature, TunedStep] = {}

    def chosen(self) -> list[str]:
        """The backend that each of the model's steps is on now, oldest first."""
        return [step.backend for step in self._tuned.values()]

    def compile(self, signature: Signature) -> Step:
        mirror = self._mirror
        if signature.run_options or not (self._tunes and mirror.backend.is_local):
            return mirror.compile(signature).call
        needed = mirror.needed_by(signature)
        if not any(op_lists.family(mirror.nodes[name].op) in op_lists.CUBE for name in needed):
            is_ordered = self._is_deterministic
            return mirror.compile(names.on_caller(signature) if is_ordered else signature).call

        for known, step in self._tuned.items():
            if self._covers(known, signature, needed):
                return _picking(step, known.fetches, signature.fetches)
        step = TunedStep(mirror, signature, self._planning, self.outlook, self._forced)
        if len(self._tuned) < _MAX_TUNED:
            self._tuned[signature] = step
        return step

    def _covers(self, known: Signature, wanted: Signature, needed: set[str]) -> bool:
        """Whether `known` does the same work. Hooks ask for a little more on some runs."""
        if known.feeds != wanted.feeds or set(known.targets) != set(wanted.targets):
            return False
        if not set(known.fetches) >= set(wanted.fetches):
            return False
        originals, roles = self._mirror.originals, self._mirror.roles
        return all(
            name in originals and (Role.VARIABLE in roles[name] or originals[name].op == "Identity")
            for name in self._mirror.needed_by(known) - needed
        )


def _picking(step: Step, available: Sequence[str], wanted: Sequence[str]) -> Step:
    if available == wanted:
        return step
    positions = [available.index(name) for name in wanted]

    def picking_step(feeds: Sequence[Any], metadata: Any) -> list[Any]:
        values = step(feeds, metadata)
        return [values[position] for position in positions]

    return picking_step
