"""The rule for each call, by its canonical name. Each subject has a file, and a row here."""

from npu_bridge.convert.calls import Rule
from npu_bridge.convert.rules import devices, estimators, horovod, loss_scaling, sessions

RULES: dict[str, Rule] = {
    **sessions.RULES,
    **estimators.RULES,
    **devices.RULES,
    **loss_scaling.RULES,
    **horovod.RULES,
}
