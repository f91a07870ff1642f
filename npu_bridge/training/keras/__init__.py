"""What Keras models need of the adapter."""
