SKIPPED = "uses tensorflow_datasets, which may ask a cloud bucket about its data"
