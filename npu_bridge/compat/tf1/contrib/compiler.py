"""``tf.contrib.compiler``."""

SUBMODULES = {
    "jit": "tensorflow.python.compiler.xla.jit",
    "xla": "tensorflow.python.compiler.xla.xla",
}
