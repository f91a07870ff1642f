"""Models: their descriptions, loading and runs. TensorFlow is imported by the first load."""
