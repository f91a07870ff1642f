"""What a check measures inside a step.

The model runs in float32, so one op's fault cannot hide the next one's, and the mend is whole.
"""
