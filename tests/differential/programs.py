"""Draws the program of a seed, and runs it on a stock session and on the device."""

import random
import tempfile
from pathlib import Path

from tests.differential import frameworks, layers, sessions, tapes
from tests.differential.notes import first_difference
from tests.differential.sides import Side

_KINDS = {sessions.run: 86, layers.run: 6, frameworks.run_keras: 4, frameworks.run_estimator: 4}
_TAPE_SHARE = 0.1
#: These look like the scopes that TensorFlow gives to gradients.
_AWKWARD_SCOPES = ["gradients", "net/gradients_1", "gradient_tape", "gradients/Placeholder_grad"]


def difference(seed):
    """A description of where the two first disagree, or None."""
    sides, form = [], random.Random(f"form {seed}")
    scope = form.choice(_AWKWARD_SCOPES) if form.random() < 0.3 else ""
    uses_tape = form.random() < _TAPE_SHARE
    for on_device in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            rng = random.Random(seed)
            sides.append(Side(on_device, Path(folder), scope))
            run = tapes.run if uses_tape else rng.choices(list(_KINDS), list(_KINDS.values()))[0]
            run(rng, sides[-1])
    found = first_difference(*sides)
    return found and f"Program {seed} differs at {found}"
