SKIPPED = "has no training entry point: it only generates poems"
