"""Compares the weights and the data that the ranks of a job train with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from npu_bridge.base.messages import count
from npu_bridge.check.report.findings import WARNING, Finding
from npu_bridge.graph.source_lines import SourceLine

_AVERAGE = (
    "Wrap the optimizer in NPUDistributedOptimizer, or KerasDistributeOptimizer for Keras.",
    "Wrap the optimizer with npu_device.distribute.npu_distributed_keras_optimizer_wrapper, or "
    "pass the gradients through all_reduce.",
)
_BROADCAST = (
    "Start all ranks from rank 0's weights: NPUEstimator does that by itself, Keras needs "
    "NPUBroadcastGlobalVariablesCallback, and a session runs "
    "hccl_ops.broadcast(tf.trainable_variables(), 0).",
    "Start all ranks from rank 0's weights, with npu_device.distribute.broadcast(model.weights).",
)
_SHARD = (
    "Give each rank its own part, as with dataset.shard(get_rank_size(), get_rank_id()), and batch "
    "with drop_remainder=True.",
    "Give each rank its own part, as with npu_device.distribute.shard_and_rebatch_dataset, and "
    "batch with drop_remainder=True.",
)


@dataclass
class Replica:
    """What one rank has trained with. The lists have an entry for each training step."""

    #: The checksum of each weight before the step.
    weights: list[dict[str, int]] = field(default_factory=list)
    #: The checksum of the step's batch, or None if that is not seen.
    batches: list[int | None] = field(default_factory=list)
    #: Whether a step computes gradients and applies them with no collective.
    trains_alone: bool = False
    #: Whether the script mixes the ranks' weights or activations, so that weights may differ.
    may_differ: bool = False
    is_eager: bool = False
    #: The line that takes the first training step.
    file: str | None = None
    line: int | None = None


def faults(ranks: Sequence[Replica]) -> Iterator[Finding]:
    """Yield the findings about the `ranks` of one job. Those that took no step are left out."""
    ranks = [rank for rank in ranks if rank.batches]
    if not ranks or any(rank.may_differ for rank in ranks):
        return
    first = ranks[0]
    line = SourceLine(first.file, first.line) if first.file and first.line else None
    steps = min(len(rank.batches) for rank in ranks) if len(ranks) > 1 else 0
    batches = [{rank.batches[step] for rank in ranks} for step in range(steps)]
    is_same = [len(batch) == 1 and None not in batch for batch in batches]
    if drift := _drift(ranks, steps, has_same_data=all(is_same[:-1])):
        yield Finding("ranks-drift", WARNING, *drift, line)
    if steps and all(is_same):
        message = (
            f"All {len(ranks)} ranks read the same data in {count(steps, 'training step')} of "
            f"{steps}, so they do one device's work {len(ranks)} times."
        )
        yield Finding("ranks-same-data", WARNING, message, _SHARD[first.is_eager], line)


def _drift(ranks: list[Replica], steps: int, has_same_data: bool) -> tuple[str, str] | None:
    """Return the message and the remedy, if the ranks' weights are not kept equal."""
    average, broadcast = (texts[ranks[0].is_eager] for texts in (_AVERAGE, _BROADCAST))
    # A callback may broadcast only after the first step, so one step shows nothing.
    apart = _different(ranks, steps - 1) if steps > 1 else []
    is_kept_equal = steps > 1 and not apart and not has_same_data
    if any(rank.trains_alone for rank in ranks) and not is_kept_equal:
        return (
            "Nothing averages the gradients over the ranks, so their weights drift apart, and each "
            "trains a model of its own.",
            f"{average} {broadcast}",
        )
    if not apart:
        return None
    names = apart[0] + f" and {len(apart) - 1:,} more" * (len(apart) > 1)
    if set(apart).isdisjoint(_different(ranks, 0)):
        return (
            f"The ranks' weights drift apart, since nothing averages the gradients of {names}.",
            f"{average} Do so for each optimizer.",
        )
    return (
        f"The ranks start from different weights, and {names} still differ after "
        f"{count(steps - 1, 'step')}. To average the gradients does not bring them together.",
        f"{broadcast} If the gradients are not averaged yet: {average}",
    )


def _different(ranks: list[Replica], step: int) -> list[str]:
    seen = [rank.weights[step] for rank in ranks]
    return [name for name, own in seen[0].items() if any(s.get(name, own) != own for s in seen)]
