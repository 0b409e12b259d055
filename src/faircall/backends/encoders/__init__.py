"""Text as vectors: the middle layers of a transformer, run in 8 bits by ONNX Runtime."""
