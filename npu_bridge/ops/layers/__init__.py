"""The device's layers, in standard ops."""
