SKIPPED = "runs pip install on import, and no flag turns that off"
