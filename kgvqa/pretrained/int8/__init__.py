"""The default models on a CPU: ONNX Runtime, int8 matrix products, and no PyTorch.

Each network is written out from its published weights, which takes seconds. Exporting the same
networks from PyTorch takes minutes, and gives slower graphs.
"""
