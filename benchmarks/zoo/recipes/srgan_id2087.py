SKIPPED = "Keras downloads VGG19's weights unless the file's hash matches; no flag goes without"
