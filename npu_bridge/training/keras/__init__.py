"""Keras on the device: the broadcast callback, dropout, and conversion to an Estimator."""
