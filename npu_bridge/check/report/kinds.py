"""The kinds of finding. None of their rules has been tried on a card."""

_TABLE = "the chip's op table"
_FLOAT16 = f"{_TABLE}, and the range and digits of 16-bit floats"
_LIMITS = "the vendor's list of what the adapter does not support"
_OPTIONS = "the adapter's documented options"
_SCRIPTS = "how ModelZoo scripts ran on cards"
_RUN = "this run"
_TYPES = f"{_TABLE}, and {_LIMITS}"
_GRAPH = "the script's graph, in which only the optimizer waits for the verdict"
_ESTIMATE = "this package's estimate, against the device's size"

#: The title of each kind, and the evidence that it rests on.
KINDS = {
    "overflow": ("A forward value does not fit 16 bits", _FLOAT16),
    "gradient-overflow": ("A gradient does not fit 16 bits", _FLOAT16),
    "vanishing-gradient": ("A gradient is too small for 16 bits", _FLOAT16),
    "lost-digits": ("An op loses its digits in 16 bits", _FLOAT16),
    "underflow": ("A forward value is too small for 16 bits", _FLOAT16),
    "changed-index": ("16 bits change an index or an id", _FLOAT16),
    "clamped-constant": ("A constant is clamped to the range of 16 bits", _FLOAT16),
    "unsupported-type": ("An op has a type that the card lacks", _TYPES),
    "non-finite": ("The forward pass has inf or NaN", _LIMITS),
    "v1-control-flow": ("A v1 cond or while_loop depends on a shape that changes", _LIMITS),
    "table-in-dataset": ("A dataset uses a lookup table", _LIMITS),
    "ranks-differ": ("The ranks run different graphs", _LIMITS),
    "ranks-drift": ("The ranks' weights are not kept equal", _RUN),
    "ranks-same-data": ("The ranks all read the same data", _RUN),
    "host-op": ("An op can run only on the host", _LIMITS),
    "one-shot-iterator": ("A device loop reads a one-shot iterator", _LIMITS),
    "bad-option": ("An option is refused", _OPTIONS),
    "option": ("An option is unknown, misspelt or names no folder", _OPTIONS),
    "chip": ("The chip lacks what the script asks for", "the table of chips"),
    "option-conflict": ("Two options do not work together on a card", _OPTIONS),
    "missing-file": ("A tuning file is missing", _OPTIONS),
    "loop-size": ("iterations_per_loop does not divide the steps", _OPTIONS),
    "checkpoint-interval": (
        "iterations_per_loop does not divide the steps between checkpoints",
        _OPTIONS,
    ),
    "device-loop": ("A card would not take the steps that a function's loop counts", _OPTIONS),
    "loop-over-feed": ("All steps of a device loop get the same batch", _OPTIONS),
    "changing-shape": ("An input's shape changes between steps", _OPTIONS),
    "unknown-shape": ("A dataset's shape is not fixed", _OPTIONS),
    "undeclared-shape": ("A shape is outside the declared ranges or gears", _OPTIONS),
    "loss-scaler": ("The script tests gradients for inf, but overflow saturates", _SCRIPTS),
    "newer-op": (
        "A written graph does not load on TensorFlow 1.15",
        "the ops of TensorFlow 1.15.5",
    ),
    "rank-table": ("The rank table is unreadable or incomplete", _SCRIPTS),
    "no-import": ("The script never imports npu_bridge", _SCRIPTS),
    "remapping": ("A session leaves remapping on", _SCRIPTS),
    "stock-estimator": ("A stock Estimator drops the options of an NPURunConfig", _OPTIONS),
    "misspelt-entry": ("The name of the NpuOptimizer entry is misspelt", _OPTIONS),
    "skipped-step-state": ("A step that loss scaling skips still updates a variable", _GRAPH),
    "memory": ("The model needs more memory than the device has", _ESTIMATE),
    "script-failed": ("The script failed", _RUN),
    "no-device": ("The script does not run on the device", _RUN),
    "no-steps": ("The script ran no step on the device", _RUN),
    "not-trained": ("The script took no training step", _RUN),
    "not-reached": ("A part of the script was not checked", _RUN),
    "time-limit": ("The job passed its time limit", _RUN),
    "check-crashed": ("The check itself failed", _RUN),
}
