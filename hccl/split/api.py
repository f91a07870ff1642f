"""Buckets of gradients."""

from npu_bridge.distributed.buckets import set_split_strategy_by_idx, set_split_strategy_by_size

__all__ = ["set_split_strategy_by_idx", "set_split_strategy_by_size"]
