SKIPPED = "its benchmark logger probes a cloud metadata address"
