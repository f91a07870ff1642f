SKIPPED = "both training scripts run pip install when they start"
