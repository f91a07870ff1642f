"""Passes that measure the values inside a step.

The model itself runs in float32. So one op's fault cannot hide the next one's, and the suggested
``modify_mixlist`` covers all of them.
"""
