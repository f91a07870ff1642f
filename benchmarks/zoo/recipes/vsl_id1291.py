SKIPPED = "every training script reads from and writes to fixed paths under /cache"
