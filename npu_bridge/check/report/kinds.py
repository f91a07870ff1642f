"""The kinds of finding: what each means and rests on. None has been tried on a card."""

_TABLE = "the Ascend 910's op table"
_FLOAT16 = f"{_TABLE}, and the range and digits of 16-bit floats"
_LIMITS = "the vendor's list of what the adapter does not support"
_OPTIONS = "the adapter's documented options"
_SCRIPTS = "how ModelZoo scripts ran on cards"
_RUN = "this run"

SOURCES = {
    **dict.fromkeys(("overflow", "gradient-overflow", "vanishing-gradient"), _FLOAT16),
    **dict.fromkeys(("lost-digits", "underflow", "clamped-constant"), _FLOAT16),
    "unsupported-type": f"{_TABLE}, and {_LIMITS}",
    **dict.fromkeys(("non-finite", "v1-control-flow", "table-in-dataset"), _LIMITS),
    **dict.fromkeys(("ranks-differ", "host-op", "one-shot-iterator"), _LIMITS),
    **dict.fromkeys(("bad-option", "option", "option-conflict", "missing-file"), _OPTIONS),
    **dict.fromkeys(("loop-size", "checkpoint-interval", "loop-over-feed"), _OPTIONS),
    **dict.fromkeys(("changing-shape", "unknown-shape", "undeclared-shape"), _OPTIONS),
    **dict.fromkeys(("loss-scaler", "rank-table", "no-import", "remapping"), _SCRIPTS),
    **dict.fromkeys(("stock-estimator", "misspelt-entry"), _OPTIONS),
    "skipped-step-state": "the script's graph, in which only the optimizer waits for the verdict",
    "memory": "this package's estimate, against the device's size",
    **dict.fromkeys(("script-failed", "no-device", "no-steps", "not-trained"), _RUN),
    **dict.fromkeys(("not-reached", "time-limit", "check-crashed"), _RUN),
}

TITLES = {
    "overflow": "A forward value does not fit 16 bits",
    "gradient-overflow": "A gradient does not fit 16 bits",
    "vanishing-gradient": "A gradient is too small for 16 bits",
    "lost-digits": "An op loses its digits in 16 bits",
    "underflow": "A forward value is too small for 16 bits",
    "clamped-constant": "A constant is clamped to the range of 16 bits",
    "unsupported-type": "An op has a type that the card lacks",
    "non-finite": "The forward pass has inf or NaN",
    "v1-control-flow": "A v1 cond or while_loop depends on a shape that changes",
    "table-in-dataset": "A dataset uses a lookup table",
    "ranks-differ": "The ranks run different graphs",
    "host-op": "An op can run only on the host",
    "one-shot-iterator": "A device loop reads a one-shot iterator",
    "bad-option": "An option is refused",
    "option": "An option is unknown, misspelt or names no folder",
    "option-conflict": "Two options do not work together on a card",
    "missing-file": "A tuning file is missing",
    "loop-size": "iterations_per_loop does not divide the steps",
    "checkpoint-interval": "iterations_per_loop does not divide the steps between checkpoints",
    "loop-over-feed": "All steps of a device loop get the same batch",
    "changing-shape": "An input's shape changes between steps",
    "unknown-shape": "A dataset's shape is not fixed",
    "undeclared-shape": "A shape is outside the declared ranges or gears",
    "loss-scaler": "The script tests gradients for inf, but overflow saturates",
    "rank-table": "The rank table is unreadable or incomplete",
    "no-import": "The script never imports npu_bridge",
    "remapping": "A session leaves remapping on",
    "stock-estimator": "A stock Estimator drops the options of an NPURunConfig",
    "misspelt-entry": "The name of the NpuOptimizer entry is misspelt",
    "skipped-step-state": "A step that loss scaling skips still updates a variable",
    "memory": "The model needs more memory than the device has",
    "script-failed": "The script failed",
    "no-device": "The script does not run on the device",
    "no-steps": "The script ran no step on the device",
    "not-trained": "The script took no training step",
    "not-reached": "A part of the script was not checked",
    "time-limit": "The job passed its time limit",
    "check-crashed": "The check itself failed",
}
