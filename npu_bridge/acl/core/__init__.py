"""Devices, contexts, streams, events and callbacks, and the state that holds them."""
