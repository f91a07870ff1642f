SKIPPED = "writes to /root/.keras, and Keras downloads CIFAR-10 unless the archive's hash matches"
