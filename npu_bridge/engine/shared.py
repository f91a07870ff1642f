"""What a front end gives a session: its inputs, its backend, and the state that it shares."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.engine.memory import MemoryAccount
from npu_bridge.engine.passes.precision import Rounder, default_rounder
from npu_bridge.engine.pipeline import ObserverPass
from npu_bridge.engine.planning.device_graph import DeviceGraph, Inputs
from npu_bridge.engine.planning.signature import Backend
from npu_bridge.options import Options

if TYPE_CHECKING:
    from npu_bridge.engine.observers.recording import Recorder


class SharedState:
    """The steps, dumps, profile, memory and overflow flag of one session, or of all functions."""

    def __init__(self) -> None:
        self.memory: MemoryAccount
        self.recorder: Recorder | None = None
        self._rounder: Rounder | None = None
        self._is_started = False
        self._lock = threading.Lock()

    def start(self, options: Options, device: runtime.Device, enforce_memory: bool) -> None:
        """Set it up for the first session that asks."""
        with self._lock:
            if not self._is_started:
                self.memory = MemoryAccount(device, options, enforce=enforce_memory)
                if options.is_observed:
                    from npu_bridge.engine.observers.recording import Recorder  # Seldom needed.

                    self.recorder = Recorder(options, device.id)
                self._is_started = True

    def rounder(self) -> Rounder:
        with self._lock:
            self._rounder = self._rounder or default_rounder()
            return self._rounder

    def close(self) -> None:
        if self.recorder is not None:
            self.recorder.close()
        if self._is_started:
            self.memory.release()


class FrontEnd(NamedTuple):
    """The settings of a session that runs a traced function, and no ``tf.Session``'s graph."""

    declare: Callable[[tf.Graph], Inputs]
    backend: Callable[[DeviceGraph], Backend]
    shared: SharedState
    #: The passes that a dump needs before its taps.
    dump_passes: Mapping[str, ObserverPass]
