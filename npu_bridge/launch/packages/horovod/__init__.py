"""``horovod``, on this package's ranks."""

#: The release that is followed.
__version__ = "0.28.1"
