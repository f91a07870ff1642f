SKIPPED = "has a benchmark logger that can probe a cloud's metadata address"
