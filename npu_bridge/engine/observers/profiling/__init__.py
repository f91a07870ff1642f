"""Profiling: times a session's steps, and traces the ops of the first ones."""

from npu_bridge.engine.observers.profiling.profiler import Profiler

__all__ = ["Profiler"]
