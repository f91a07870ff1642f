"""A profile's files, and the tables and the page that show them. It needs no TensorFlow."""
