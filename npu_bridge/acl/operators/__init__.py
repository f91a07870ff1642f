"""Single operators, each run as a model of one op."""
