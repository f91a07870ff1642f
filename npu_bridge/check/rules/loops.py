"""Reports inputs that a device loop cannot use, and checkpoints that fall inside a loop."""

from __future__ import annotations

from collections.abc import Iterator

from npu_bridge.check.report import locations
from npu_bridge.check.report.findings import ERROR, WARNING, Finding
from npu_bridge.check.rules.rule import Rule
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.engine.loop import is_loop_op
from npu_bridge.graph.nodes import node_name


class LoopsRule(Rule):
    is_for_functions = False
    _has_looped = False

    def watch(self, step: StepGraph) -> None:
        if self.options.iterations_per_loop > 1 and any(map(is_loop_op, step.nodes.values())):
            self._has_looped = True
            self.found += _inputs(step)

    def findings(self) -> Iterator[Finding]:
        yield from self.found
        size = self.options.iterations_per_loop
        for interval, line in self.checked.checkpoint_intervals.items():
            if self._has_looped and interval % size:
                message = (
                    f"iterations_per_loop={size} does not divide the {interval} steps between "
                    "checkpoints, which can only be saved between loops."
                )
                remedy = "Make save_checkpoints_steps a multiple of iterations_per_loop."
                yield Finding("checkpoint-interval", WARNING, message, remedy, line)


def _inputs(step: StepGraph) -> Iterator[Finding]:
    """Report a repeated step's fed data and one-shot iterators. A fed scalar is not data."""
    fed = [step.tensor(name) for name in step.signature.feeds if step.uses(name)]
    scalar_ranks = (0, None) if step.readers else (0,)
    if data := [tensor.name for tensor in fed if tensor.shape.rank not in scalar_ranks]:
        yield Finding(
            "loop-over-feed",
            WARNING,
            f"Every step of a loop trains on the same batch, fed to {', '.join(data)}.",
            "Read the data with tf.data and make_initializable_iterator(), or set "
            "iterations_per_loop to 1.",
            locations.current_line(),
            node_name(data[0]),
        )
    for name, node in step.nodes.items():
        if node.op == "OneShotIterator":
            yield Finding(
                "one-shot-iterator",
                ERROR,
                "A card aborts when a loop reads a one-shot iterator.",
                "Use make_initializable_iterator(), or return the dataset from input_fn.",
                step.source_line(name),
                name,
            )
