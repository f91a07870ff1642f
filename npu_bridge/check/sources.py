"""What each kind of finding rests on. None has been tried on a card by this project."""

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
