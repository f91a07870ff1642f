SKIPPED = "its data would have to be written to the fixed /tmp/COCO_data, outside its copy"
