"""``tf.contrib.learn``: mode names, text preprocessing and the MNIST reader, but no estimators."""

_MNIST = f"{__name__}.mnist"
_TEXT = f"{__name__}.preprocessing"


class ModeKeys:
    TRAIN = "train"
    EVAL = "eval"
    INFER = "infer"

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in (cls.TRAIN, cls.EVAL, cls.INFER):
            raise ValueError(f"The mode must be 'train', 'eval' or 'infer', got {key!r}.")


SUBMODULES = {
    "datasets.base": _MNIST,
    "datasets.mnist": _MNIST,
    "preprocessing": _TEXT,
    "python.learn": __name__,
    "python.learn.preprocessing": _TEXT,
    "python.learn.datasets.base": _MNIST,
    "python.learn.datasets.mnist": _MNIST,
    "python.learn.monitored_session": "tensorflow.python.training.monitored_session",
}
