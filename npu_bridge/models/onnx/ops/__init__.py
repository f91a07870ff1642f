"""One function for each ONNX op. Importing this package registers them all."""
