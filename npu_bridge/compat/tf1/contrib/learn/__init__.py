"""``tf.contrib.learn``: experiments, text preprocessing and the MNIST reader, but no estimators."""

from npu_bridge.compat.tf1.contrib.learn.experiment import Experiment, make_export_strategy  # noqa: F401

_EXPERIMENT = f"{__name__}.experiment"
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
    "python.learn.learn_runner": _EXPERIMENT,
    "python.learn.monitors": _EXPERIMENT,
    "python.learn.utils.saved_model_export_utils": _EXPERIMENT,
    "python.learn.preprocessing": _TEXT,
    "python.learn.datasets.base": _MNIST,
    "python.learn.datasets.mnist": _MNIST,
    "python.learn.monitored_session": "tensorflow.python.training.monitored_session",
}
