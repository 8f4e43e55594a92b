"""The code that runs in the toolkit's interpreter, with NumPy 1.26 and onnx 1.16."""
