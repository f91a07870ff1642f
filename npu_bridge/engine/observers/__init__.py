"""What looks at a session's steps without changing them: dumps, profiles, and ``check``."""

from npu_bridge.engine.observers.observer import Observer, StepHook, also_fetching
from npu_bridge.engine.observers.skips import SkipWatcher, watch_for_skips

__all__ = ["Observer", "SkipWatcher", "StepHook", "also_fetching", "watch_for_skips"]
