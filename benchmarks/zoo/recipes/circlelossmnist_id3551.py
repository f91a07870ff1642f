SKIPPED = "Keras downloads MNIST unless the file's hash matches"
