SKIPPED = "downloads ImageNet weights"
