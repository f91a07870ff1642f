"""Prepares a program for planning: infers its shapes at the sizes that planning needs."""

from __future__ import annotations

from npu_bridge.ge.planning.builder import TypedProgram
from npu_bridge.ge.planning.rewrites import rewritten
from npu_bridge.ge.program import Program
from npu_bridge.ge.tensors import Tensors, infer_tensors, shapes_given

_PRIMES = (127, 131, 137, 139, 149, 151, 157, 163, 167, 173, 179, 181, 191, 193, 197, 199)


def prepare(program: Program, batch_size: int, *, probes: bool) -> TypedProgram:
    """Infer a program's shapes and simplify it. Only tensor and data parallelism need `probes`."""
    tensors = infer_tensors(program)
    planned = shapes_given(program, batch_size, None)
    probed = shapes_given(program, *_unused_primes(tensors)) if probes else {}
    outputs = {
        name: [
            info._replace(
                planned=planned.get(f"{name}:{index}", info.shape),
                probed=probed.get(f"{name}:{index}", info.shape),
            )
            for index, info in enumerate(infos)
        ]
        for name, infos in tensors.outputs.items()
    }
    return rewritten(TypedProgram(program, Tensors(tensors.schema, outputs)))


def _unused_primes(tensors: Tensors) -> tuple[int, int]:
    """Return two primes that divide no size in the graph, if there are such."""
    sizes = {n for infos in tensors.outputs.values() for i in infos for n in i.shape or () if n}
    first, second, *_ = sorted(_PRIMES, key=lambda prime: any(n % prime == 0 for n in sizes))
    return first, second
