"""The private places where TensorFlow hands a path to C++. Importing this changes nothing."""

from tensorflow._api.v2.compat.v2.profiler import experimental as profiler_api
from tensorflow.python.checkpoint.checkpoint import TrackableSaver
from tensorflow.python.client import _pywrap_events_writer as events_writer
from tensorflow.python.data.ops import readers
from tensorflow.python.lib.io import file_io
from tensorflow.python.ops import gen_summary_ops, io_ops
from tensorflow.python.training.py_checkpoint_reader import CheckpointReader

__all__ = [
    "CheckpointReader",
    "TrackableSaver",
    "events_writer",
    "file_io",
    "gen_summary_ops",
    "io_ops",
    "profiler_api",
    "readers",
]
