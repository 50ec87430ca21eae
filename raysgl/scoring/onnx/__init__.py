"""A run's backbone and models as one ONNX graph."""
