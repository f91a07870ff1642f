"""A graph that a session holds, sharded or not."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from npu_bridge.ge.execution import Executable, Inputs, Stores
from npu_bridge.ge.planning.report import ShardingReport
from npu_bridge.ge.program import Program, Shard


@dataclass(eq=False)
class SessionGraph:
    """A graph that a session holds. It is loaded on its devices at its first run."""

    name: str
    original_id: int
    program: Program
    stores: Stores
    precision_mode: str | None
    is_spmd: bool = False
    #: None until it is sharded.
    report: ShardingReport | None = None
    _executable: Executable | None = field(default=None, init=False)

    def results(self) -> dict[str, Shard | None]:
        """Return the name of each graph that it is saved as, with its shard, or None for all."""
        if not self.is_spmd:
            return {f"{self.name}_{self.original_id}": None}
        layout = self.program.layout
        # One cluster, in which each device is an item with one chip.
        return {
            f"{self.name}_0_{layout.device_of(p)}_0_{p.virtual_stage}_{self.original_id}": p
            for p in layout.shards()
        }

    def run(self, inputs: Inputs) -> list[NDArray[Any]]:
        if self._executable is None:
            self._executable = Executable(self.name, self.program, self.stores, self.precision_mode)
        return self._executable.run(inputs)

    def unload(self, *, keep_variables: bool = True) -> None:
        """Give its devices' memory back. It is loaded again if it is run."""
        if self._executable is not None:
            if keep_variables:
                self._executable.save_variables()
            self._executable.close()
            self._executable = None
