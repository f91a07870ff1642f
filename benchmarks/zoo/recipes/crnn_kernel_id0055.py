SKIPPED = "every training script starts a multiprocessing.Manager, which listens on a Unix socket"
