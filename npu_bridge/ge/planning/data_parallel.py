"""Splits the rows of the batch among replicas."""

from __future__ import annotations

import dataclasses

from npu_bridge.base.messages import show
from npu_bridge.ge.planning.builder import TypedProgram
from npu_bridge.ge.planning.partitioning import Partitioner
from npu_bridge.ge.planning.shares import Groups, Split
from npu_bridge.ge.program import Shard


class DataPartitioner(Partitioner):
    """Splits the batch: the inputs whose first size is open, or else equals the first input's."""

    direction = "replica"

    def partition(self) -> TypedProgram:
        tensors = self.builder.tensors
        infos = {f"{name}:0": tensors.outputs[name][0] for _, name, _ in self.program.inputs}
        rows = {tensor: info.shape[0] for tensor, info in infos.items() if info.shape}
        if not rows:
            raise ValueError("Replicas divide a batch, and no input has a first dimension.")
        count = None if None in rows.values() else next(iter(rows.values()))
        batch = [tensor for tensor in rows if rows[tensor] == count]
        if count is not None and count < self.count:
            raise ValueError(
                f"data_parallel_size is {self.count}, and the graph's batch has {count} rows."
            )
        if count is None:
            _, _, planned, probed = infos[batch[0]]
            if not (probed and probed[0]):
                raise ValueError(
                    f"The first size of {show(batch[0])} is open, but the graph does not work at "
                    "every size. Give the input its size, for replicas to divide."
                )
            rows_now = self.shares.size_along(batch[0], 0, Shard())
            groups = Groups(None, (planned and planned[0]) or 1, probed[0], rows_now)
        else:
            groups = Groups.fixed(count)
        self.offered = dict.fromkeys(batch, Split(0, groups))
        for name, node in self.program.nodes.items():
            if name in self.structure.floating and self.offered.keys() & node.input:
                self.offered[f"{name}:0"] = Split(0, groups)

        program, tensors = super().partition()
        inputs = [i._replace(is_batch=f"{i.placeholder}:0" in batch) for i in program.inputs]
        return TypedProgram(dataclasses.replace(program, inputs=tuple(inputs)), tensors)
