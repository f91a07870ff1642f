"""The vendor's path to the options of ``npu_run_context``."""

from npu_bridge.eager.options import run_context_options

__all__ = ["run_context_options"]
