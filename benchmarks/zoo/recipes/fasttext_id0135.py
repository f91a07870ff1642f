SKIPPED = "Keras downloads IMDB unless the file's hash matches; no flag goes without"
