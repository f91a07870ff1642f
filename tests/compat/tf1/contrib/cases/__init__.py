"""Small programs whose results must be those of TensorFlow 1.15.

With 1.15's Python, ``python -m cases`` in the folder above rewrites expected.json. So this package
keeps to Python 3.7.
"""

from . import inputs, others, quantize, serving, slim, training
from .support import CASES, EXPECTED, result_of

__all__ = [
    "CASES",
    "EXPECTED",
    "inputs",
    "others",
    "quantize",
    "result_of",
    "serving",
    "slim",
    "training",
]
