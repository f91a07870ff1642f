SKIPPED = "writes to /tmp/checkpoint"
