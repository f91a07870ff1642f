"""The Graph Engine's session, which can shard a graph over several emulated devices."""

from npu_bridge.ge.errors import FAILED, SUCCESS, GeError
from npu_bridge.ge.graph import Graph
from npu_bridge.ge.planning.report import PartReport, ShardingReport
from npu_bridge.ge.session import Session
from npu_bridge.ge.storage.loading import ShardedModel, load_sharded

__all__ = [
    "FAILED",
    "SUCCESS",
    "GeError",
    "Graph",
    "PartReport",
    "Session",
    "ShardedModel",
    "ShardingReport",
    "load_sharded",
]
