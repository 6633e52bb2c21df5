"""A calibrated model as a torch module, and as an ONNX file."""
