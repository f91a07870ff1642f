"""Compares the AutoEncoder's decoder, through ``atc`` and ``msame``, with an Ascend 310's output.

The model draws a random code for each row, and the card's draws were not saved. They are fitted
to its output here, through stock TensorFlow's float32 decoder, so the fit owes nothing to ours.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

_INPUT, _MEAN_CODE, _CODE = "input:0", "recognition/w_mean/add:0", "add:0"
_LOGITS, _OUTPUT = "generation/g_h2/conv2d_transpose:0", "generation/output:0"
_ROWS = 100
#: Outside this range, a float16 value says too little of its logit.
_INFORMATIVE = 2.0**-14, 0.9
_ITERATIONS, _DIFFERENCE = 20, 1e-2


class Agreement(NamedTuple):
    count: int
    #: The shares of the values that are within 1% of the card's, and that have its bits.
    near: float
    equal: float
    largest_difference: float

    @classmethod
    def of(cls, ours: np.ndarray, card: np.ndarray) -> Agreement:
        difference = abs(ours - card)
        near, equal = np.mean(difference <= 0.01 * abs(card)), np.mean(ours == card)
        return cls(card.size, float(near), float(equal), float(difference.max()))


def fit(
    decode: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    wanted: np.ndarray,
    used: np.ndarray,
) -> np.ndarray:
    """Return each row's code that decodes nearest to `wanted` where `used`, by Gauss-Newton."""
    codes = start.astype(np.float64)
    for _ in range(_ITERATIONS):
        got = decode(codes)
        steps = _DIFFERENCE * np.eye(codes.shape[1])
        slopes = np.stack([(decode(codes + step) - got) / _DIFFERENCE for step in steps], -1)
        for row, columns in enumerate(used):
            codes[row] += np.linalg.lstsq(slopes[row, columns], (wanted - got)[row, columns])[0]
    return codes.astype(np.float32)


def compare(folder: Path, graph: tf.Graph, soc: str) -> tuple[float, dict[str, Agreement]]:
    """Return the fit's residual in the logits, and the agreement of each decoder and selection."""
    images = _read(folder / "scripts/input_bins/hh.bin")
    card = _read(folder / "scripts/results/VAE/hh_output0.bin")
    used = (card >= _INFORMATIVE[0]) & (card <= _INFORMATIVE[1])
    informative = np.where(used, card, 0.5).astype(np.float64)
    logits = np.log(informative / (1 - informative))
    is_held_out = np.random.default_rng(0).random(card.shape) < 0.25

    with tf.Session(graph=graph) as session:

        def decode(codes: np.ndarray, tensor: str = _LOGITS) -> np.ndarray:
            return session.run(tensor, {_CODE: codes}).reshape(card.shape)

        start = session.run(_MEAN_CODE, {_INPUT: images})
        codes = fit(decode, start, logits, used)
        blind_codes = fit(decode, start, logits, used & ~is_held_out)
        residual = float(np.sqrt(np.mean((decode(codes) - logits)[used] ** 2)))
        stock = decode(codes, _OUTPUT)

    ours, blind = _emulate(folder / "hh.pb", [codes, blind_codes], soc)
    is_above_floor = card > card.min()
    return residual, {
        "Stock float32": Agreement.of(stock, card),
        "Ours": Agreement.of(ours, card),
        "Ours, above the card's floor": Agreement.of(ours[is_above_floor], card[is_above_floor]),
        "Ours, on values left out of the fit": Agreement.of(blind[is_held_out], card[is_held_out]),
    }


def _emulate(model: Path, batches: list[np.ndarray], soc: str) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run(*command: str) -> None:
            program = [sys.executable, "-m", "npu_bridge", *command]
            subprocess.run(program, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        (folder / "in").mkdir()
        for number, codes in enumerate(batches):
            codes.tofile(folder / f"in/{number}.bin")
        shape = f"--input_shape={_CODE.removesuffix(':0')}:{_ROWS},{batches[0].shape[1]}"
        run("atc", f"--model={model}", "--framework=3", "--output=m", f"--soc_version={soc}", shape)
        run("msame", "--model", "m.om", "--input", "in", "--output", "out", "--outfmt", "BIN")
        return [_read(path) for path in sorted(folder.glob("out/*/*.bin"))]


def _read(path: Path) -> np.ndarray:
    return np.fromfile(path, np.float32).reshape(_ROWS, -1)
