"""``horovod``, on this package's ranks."""
