"""The state of `acl.prof`."""

from __future__ import annotations

import os
import weakref
from collections.abc import MutableMapping
from typing import TYPE_CHECKING

from npu_bridge.options.profiling import ProfilingSettings

if TYPE_CHECKING:
    from npu_bridge.engine.observers.recording import SwitchedProfile


def settings_for(folder: str | os.PathLike[str]) -> ProfilingSettings:
    """Give the settings of a whole profile, which goes to `folder`."""
    return ProfilingSettings(os.path.abspath(folder), True, True, "", "")


class Profiling:
    def __init__(self) -> None:
        #: None before ``acl.prof.init``, and after its ``finalize``.
        self.request: ProfilingSettings | None = None
        self.devices: set[int] = set()
        self._observers: MutableMapping[SwitchedProfile, int] = weakref.WeakKeyDictionary()

    def observer(self, device_id: int) -> SwitchedProfile:
        """Make the observer of a model or operator, which may load before profiling starts."""
        from npu_bridge.engine.observers.recording import SwitchedProfile

        made = SwitchedProfile(
            lambda: self.request if device_id in self.devices else None, device_id
        )
        self._observers[made] = device_id
        return made

    def stop(self, devices: set[int]) -> None:
        self.devices = self.devices - devices
        for observer, device_id in list(self._observers.items()):
            if device_id in devices:
                observer.close()
