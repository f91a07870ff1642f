SKIPPED = "Keras downloads CIFAR-10 unless the archive's hash matches"
