"""A stored SavedModel as an ONNX graph. It needs the `onnx` extra."""
