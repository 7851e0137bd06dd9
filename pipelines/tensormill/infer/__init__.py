"""The infer pipeline: any ONNX model over any source of rows, with its inner activations."""

__all__: list[str] = []
