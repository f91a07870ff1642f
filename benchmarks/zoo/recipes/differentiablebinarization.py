SKIPPED = "Keras downloads ResNet-50's weights unless the file's hash matches; no flag avoids it"
