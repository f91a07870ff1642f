SKIPPED = "needs official.utils, absent from its folder, whose logger probes a metadata address"
