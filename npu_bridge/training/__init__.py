"""What the adapter gives a training script: its Estimator, config, hooks, scopes and helpers."""
