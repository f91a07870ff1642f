import json
import tempfile

import tensorflow as tf

from . import CASES, EXPECTED, result_of

assert tf.__version__.startswith("1.15"), "Only TensorFlow 1.15 may write the expected values."
lines = []
for name in CASES:
    with tempfile.TemporaryDirectory() as folder:
        lines.append(f'"{name}": {json.dumps(result_of(name, folder))}')
EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
