"""The rule for each call, by its canonical name. Each subject has a file, and a row here."""

from npu_bridge.convert.calls import Rule
from npu_bridge.convert.rules import devices, eager, estimators, horovod, loss_scaling, sessions
from npu_bridge.convert.targets import PortTarget

_FOR_GRAPHS = {**sessions.RULES, **estimators.RULES, **devices.RULES, **horovod.RULES}

RULES: dict[PortTarget, dict[str, Rule]] = {
    PortTarget.NPU_INIT: _FOR_GRAPHS | loss_scaling.RULES,
    PortTarget.COMPAT: _FOR_GRAPHS,  # The adapter has no loss scaling there.
    PortTarget.EAGER: eager.RULES,
}
