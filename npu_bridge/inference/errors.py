"""What a runner raises. As in MindSpore Lite, each is a `RuntimeError`."""


class LoadError(RuntimeError):
    """The model cannot be loaded, or not with this configuration."""


class PredictError(RuntimeError):
    """A request got no answer."""


class InputError(PredictError, ValueError):
    """A request's inputs do not suit the model."""


class QueueFullError(PredictError):
    """As many requests wait as ``max_queue_size`` allows."""


class DeadlineExceededError(PredictError, TimeoutError):
    """A request's ``timeout_ms`` has passed."""
