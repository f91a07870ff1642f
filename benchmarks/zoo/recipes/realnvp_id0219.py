SKIPPED = "makes a fixed folder under /data1 for its data"
