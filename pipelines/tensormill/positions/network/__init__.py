"""The ONNX network: which files hold it, what its tensors are, and running it."""
