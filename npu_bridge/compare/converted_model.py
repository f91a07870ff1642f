"""Compares a converted model with its float32 self, and finds the ops to keep in float32."""

from __future__ import annotations

import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from npu_bridge import log, runtime
from npu_bridge.base.messages import show
from npu_bridge.compare import dumps
from npu_bridge.compare.accuracy import mixlist
from npu_bridge.compare.accuracy.difference import Difference
from npu_bridge.compare.accuracy.trace import op_of
from npu_bridge.compare.comparison import compare
from npu_bridge.compare.model_inputs import Sample, read_sample, sample_files
from npu_bridge.compare.report import ComparisonReport, Mending
from npu_bridge.compat.tf1.internals import set_tag
from npu_bridge.engine.passes.precision.policy import is_switched_off
from npu_bridge.graph import facts, tags
from npu_bridge.graph.inlined import shown
from npu_bridge.graph.traversal import reachable
from npu_bridge.models.loaded import LoadedModel
from npu_bridge.models.model import StoredModel
from npu_bridge.models.om.om_file import Description
from npu_bridge.models.preprocessing import PreprocessingModel
from npu_bridge.models.reading import read_model
from npu_bridge.options import DumpConfig, Options

#: A fault may hide another behind it, so the model is tried again with each mend, this often.
_MOST_TRIALS = 12


def compare_model(path: Path, listed: str, most_samples: int) -> ComparisonReport:
    """Run the model at `path` on the inputs `listed`, as converted and in float32."""
    model = read_model(path)
    if not model.is_converted:
        raise ValueError(f"{show(str(path))} has not been converted. Give the .om that atc writes.")
    if is_switched_off():
        raise ValueError("NPU_BRIDGE_PRECISION=float32 leaves nothing to compare. Unset it.")
    files = sample_files(model.inputs, listed)[:most_samples]
    with tempfile.TemporaryDirectory(prefix="npu-bridge-compare-") as folder:
        trials = _Trials(model, files, Path(folder))
        report, before = trials.run()
        (session,) = report.sessions
        had = _kept_already(model)
        kept, after, latest = set(had), before, report
        for _ in range(_MOST_TRIALS):
            if not (more := trials.to_keep(latest) - kept):
                break
            kept |= more
            for op in model.graph.get_operations():
                if shown(op.name) in more:
                    set_tag(op, tags.KEEP_DTYPE_TAG, "yes")
            latest, after = trials.run()
            session.culprits |= latest.sessions[0].culprits | session.culprits
    names = [name for name in trials.ops if name in kept] + sorted(had - trials.ops.keys())
    chip, moves = model.recipe.chip, trials.moves
    types = (op.type for verdict in report.culprits for op in verdict.culprit.keep)
    report.mixlist = mixlist.keeping(types, moves, chip)
    left = [verdict.node.op for verdict in latest.culprits]
    report.mending = Mending(before, after, names if kept != had else [], left)
    report.reference, report.other, session.name = Path("float32"), path, path.name
    return report


class _Trials:
    """Runs a model with a dump, and compares each run with one in float32."""

    def __init__(self, model: StoredModel, files: Sequence[Sequence[str]], folder: Path) -> None:
        self._model, self._files = model, files
        self._reference, self._other = folder / "float32", folder / "converted"
        exact = dataclasses.replace(model.recipe, precision_mode=None, soc_version=None)
        in_float32 = dataclasses.replace(model, description=Description(exact, {}))
        self._expected = self._dump(in_float32, self._reference)
        (session,) = dumps.sessions_in(self._reference)
        self.ops = {node.op: node for node in dumps.read_index(session.steps[0]).ops or ()}
        #: What the model's own ``modify_mixlist`` moves.
        self.moves: dict[str, str] = {}
        self._neighbours: dict[str, set[str]] = {name: set() for name in self.ops}
        for name, node in self.ops.items():
            for source in self.ops.keys() & map(op_of, node.inputs):
                self._neighbours[name].add(source)
                self._neighbours[source].add(name)

    def run(self) -> tuple[ComparisonReport, dict[str, float]]:
        """Give the comparison, and the largest error of each output."""
        shutil.rmtree(self._other, ignore_errors=True)
        errors = dict.fromkeys((port.name for port in self._model.outputs), 0.0)
        for pairs in zip(self._expected, self._dump(self._model, self._other), strict=True):
            for name, expected, got in zip(errors, *pairs, strict=True):
                is_alike = expected.shape == got.shape
                error = Difference.between(expected, got).error if is_alike else float("inf")
                errors[name] = max(errors[name], error)
        (session,) = dumps.sessions_in(self._other)
        self.moves = dumps.read_index(session.steps[0]).mixlist or {}
        return compare(self._reference, self._other), errors

    def to_keep(self, report: ComparisonReport) -> set[str]:
        """Give the ops that mend the culprits, with the slices beside them, which round too."""
        chip = self._model.recipe.chip
        ops = (op for verdict in report.culprits for op in verdict.culprit.keep)
        names = {op.name for op in ops if op.type in facts.MOVES or mixlist.can_keep(op.type, chip)}

        def moves_beside(name: str) -> list[str]:
            return [n for n in self._neighbours[name] if self.ops[n].kind in facts.MOVES]

        moves = reachable(names, moves_beside)
        return names | {name for name in moves if self.ops[name].kind in facts.REARRANGES}

    def _dump(self, model: StoredModel, folder: Path) -> list[Sample]:
        folder.mkdir()
        # The host has no chip of its own, whichever is chosen, and room for any model.
        loaded = (PreprocessingModel if model.aipp else LoadedModel)(
            model,
            Options(),
            device=runtime.host_device(),
            dump=DumpConfig(enable_dump=True, dump_path=folder, dump_mode="all"),
        )
        with contextlib.closing(loaded), log.without_warnings():  # They would name the folder.
            return [loaded.run(read_sample(loaded.inputs, paths)) for paths in self._files]


def _kept_already(model: StoredModel) -> set[str]:
    ops = model.graph.get_operations()
    return {shown(op.name) for op in ops if tags.KEEP_DTYPE_TAG in op.node_def.attr}
