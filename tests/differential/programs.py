"""Draws the program of a seed, and runs it on a stock session and on the device."""

import random
import tempfile
from pathlib import Path

from tests.differential import frameworks, layers, sessions
from tests.differential.sides import Side, first_difference

_KINDS = {sessions.run: 86, layers.run: 6, frameworks.run_keras: 4, frameworks.run_estimator: 4}


def difference(seed):
    """A description of where the two first disagree, or None."""
    sides = []
    for on_device in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            rng = random.Random(seed)
            sides.append(Side(on_device, Path(folder)))
            rng.choices(list(_KINDS), list(_KINDS.values()))[0](rng, sides[-1])
    found = first_difference(*sides)
    return found and f"Program {seed} differs at {found}"
